#include "engine.hpp"

#include "errors.hpp"
#include "godwit/mca/component.hpp"
#include "godwit/mca/counter.hpp"
#include "godwit/mca/progress.hpp"
#include "godwit/net/partition_board.hpp"

namespace godwit::part {
namespace {

mca::Counter requests_made{"part_requests", "Partitioned sends and receives created"};
mca::Counter shm_rounds{"part_shm", "Rounds of partitioned requests through shared memory"};
mca::Counter rdma_rounds{"part_rdma", "Rounds of partitioned requests by RDMA"};
mca::Counter message_rounds{"part_message", "Rounds of partitioned requests by messages"};

/// An unordered list from which any member leaves in constant time.
template <std::size_t PartRequest::* index>
class RequestList {
 public:
  void reserve(std::size_t count) {
    if (members_.capacity() < count) members_.reserve(2 * count);
  }
  void add(PartRequest& request) {
    request.*index = members_.size();
    members_.push_back(&request);
  }
  void remove(PartRequest& request) {
    if (!contains(request)) return;
    members_.back()->*index = request.*index;
    members_[std::exchange(request.*index, PartRequest::unlisted)] = members_.back();
    members_.pop_back();
  }
  [[nodiscard]] static bool contains(const PartRequest& request) {
    return request.*index != PartRequest::unlisted;
  }
  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] PartRequest& operator[](std::size_t position) const { return *members_[position]; }

 private:
  std::vector<PartRequest*> members_;
};

// The lock guards all of these.
mca::Mutex& engine_lock = net::partition_lock;
RequestList<&PartRequest::living_index> living;
RequestList<&PartRequest::active_index> active;
RequestList<&PartRequest::unprepared_index> unprepared;
std::size_t rdma_requests = 0;
std::size_t polls = 0;
std::size_t queries = 0;

/// Holds the lock. Requests that it finds done are completed after unlocking, because a completion
/// callback may start or free one.
class Turn {
 public:
  Turn() { engine_lock.lock(); }
  explicit Turn(std::adopt_lock_t /*held*/) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    engine_lock.unlock();
    while (finished_ != nullptr) std::exchange(finished_, finished_->next_finished)->finish();
  }

  Advance advance(PartRequest& request, bool urgent) {
    const Advance outcome = request.advance(urgent);
    if (outcome == Advance::done) {
      active.remove(request);
      request.next_finished = std::exchange(finished_, &request);
    }
    return outcome;
  }

 private:
  PartRequest* finished_ = nullptr;
};

/// One receive now and then, so that any number of idle ones cost the same.
void prepare_one() {
  constexpr std::size_t polls_per_look = 8;
  if (++polls % polls_per_look != 0) return;
  PartRequest& request = unprepared[polls / polls_per_look % unprepared.size()];
  if (request.prepare()) unprepared.remove(request);
}

int advance_all() noexcept {
  if (!engine_lock.try_lock()) return 0;
  Turn turn{std::adopt_lock};
  int events = 0;
  if (rdma_requests > 0) events += net::remote_partition_board()->channel->progress();
  for (std::size_t position = 0; position < active.size();) {
    const Advance outcome = turn.advance(active[position], false);
    if (outcome != Advance::idle) ++events;
    if (outcome != Advance::done) ++position;
  }
  if (unprepared.size() > 0) prepare_one();
  return events;
}

mca::ProgressHook hook{advance_all};

void unlist(PartRequest& request) {
  {
    const Turn turn;
    living.remove(request);
    active.remove(request);
    unprepared.remove(request);
    if (request.path() == Path::rdma) --rdma_requests;
  }
  hook.remove_user();
}

void destroy(Request& base) {
  auto& request = static_cast<PartRequest&>(base);
  unlist(request);
  delete &request;
}

int refuse_to_cancel(ompi_request_t* /*request*/, int /*complete*/) {
  return mca::guarded([] { return error_code(Fault::cancelled); });
}

void start_one(PartRequest& request) {
  Turn turn;
  request.start();
  unprepared.remove(request);
  active.add(request);
  switch (request.path()) {
    case Path::shm: return shm_rounds.add();
    case Path::rdma: return rdma_rounds.add();
    case Path::messages: return message_rounds.add();
    case Path::nowhere: turn.advance(request, true);
  }
}

/// Sets `arrived`, and returns the request's error.
int look(PartRequest& request, std::size_t first, std::size_t last, int& arrived) {
  Turn turn;
  if (active.contains(request) && !request.has_arrived(first, last)) turn.advance(request, true);
  const int error = request.req_state == OMPI_REQUEST_ACTIVE ? request.error() : MPI_SUCCESS;
  arrived = error == 0 && (!active.contains(request) || request.has_arrived(first, last));
  return error;
}

}  // namespace

PartRequest& create_request(const Arguments& arguments) {
  auto request = std::make_unique<PartRequest>(arguments, destroy);
  request->open(true);
  request->req_start = start_all;
  request->req_cancel = refuse_to_cancel;
  {
    const Turn turn;
    // Room in every list now, so that a start cannot fail for want of it.
    living.reserve(living.size() + 1);
    active.reserve(living.size() + 1);
    unprepared.reserve(living.size() + 1);
    living.add(*request);
    if (!request->is_send()) unprepared.add(*request);
    if (request->path() == Path::rdma) ++rdma_requests;
    requests_made.add();
  }
  hook.add_user();
  return *request.release();
}

int start_all(std::size_t count, ompi_request_t** requests) {
  for (ompi_request_t* request : std::span{requests, count}) {
    start_one(static_cast<PartRequest&>(*request));
  }
  return MPI_SUCCESS;
}

int query(PartRequest& request, std::size_t first, std::size_t last, int& arrived) {
  if (const int error = request.check_query(first, last); error != 0) return error;
  const int error = look(request, first, last, arrived);
  // Even a loop that only ever hears yes lets the rest of MPI advance.
  constexpr std::size_t queries_per_progress = 64;
  const std::atomic_ref count{queries};
  const std::size_t so_far = count.load(std::memory_order_relaxed) + 1;
  count.store(so_far, std::memory_order_relaxed);
  if (arrived == 0 || so_far % queries_per_progress == 0) mca::progress();
  return error;
}

void drop_requests() {
  while (living.size() > 0) {
    PartRequest& request = living[0];
    // The network may still use an active request's memory, so that stays.
    const bool in_use = active.contains(request);
    unlist(request);
    if (in_use) continue;
    OMPI_REQUEST_FINI(&request);
    delete &request;
  }
}

}  // namespace godwit::part
