#include "engine.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "failure.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/progress.hpp"

namespace godwit::openib {
namespace {

constexpr int poll_batch = 16;
/// A larger transfer gains nothing from sharing a doorbell.
constexpr std::uint32_t largest_chained = 4 * KiB;

mca_btl_base_endpoint_t* endpoint_of(Peer* peer) {
  return reinterpret_cast<mca_btl_base_endpoint_t*>(peer);
}

const char* advice_for(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
      return ". The peer has died, or a port or the path between is down; on a congested network, "
             "raise btl_openib_ib_timeout";
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return ". The peer had no receive buffer; set btl_openib_ib_rnr_retry to 7";
    case IBV_WC_REM_ACCESS_ERR:
      return ". The memory is outside the peer's window or buffer, or has been freed";
    default: return "";
  }
}

}  // namespace

void SpinLock::wait_and_lock() {
  for (mca::Backoff backoff; held_.load(std::memory_order_relaxed) || !try_lock();) backoff.pause();
}

Engine::Engine(Queues& queues, mca_btl_base_module_t& module, Hooks hooks)
    : completions_{queues.completions().get()},
      module_{module},
      gather_bound_{queues.gather_limit() < 2
                        ? 0
                        : std::min(queues.inline_limit(), queues.specs().front().size) + 1},
      gather_{.opcode = IBV_WR_SEND_WITH_IMM},
      resources_{queues.send_completions(), queues.fence_sink()},
      queues_{queues},
      hooks_{std::move(hooks)} {
  gather_.sg_list = gathered_.data();
  fragments_.reserve(queues.specs().size());
  for (const QueueSpec& spec : queues.specs()) {
    fragments_.emplace_back(queues.device(), spec.size, fragments_.size(), hooks_.make_room);
  }
}

// Peers and their connections.

Peer& Engine::find_peer(ProcessId id) {
  if (const auto found = peers_by_id_.find(id); found != peers_by_id_.end()) return *found->second;
  const auto alias = static_cast<std::uint32_t>(peers_.size());
  if (alias == Label::most_aliases) throw Failure{text("there are more than ", alias, " peers")};
  Peer& peer = *peers_.emplace_back(std::make_unique<Peer>(Peer{.id = id, .alias = alias}));
  peer.routes.reserve(fragments_.size());
  for (unsigned queue = 0; queue < fragments_.size(); ++queue) {
    peer.routes.push_back({.peer = &peer, .stamp = SendId::stamp(alias, queue)});
  }
  peers_by_id_.emplace(id, &peer);
  return peer;
}

Peer& Engine::add_peer(ProcessId id) {
  const std::scoped_lock lock{lock_};
  Peer& peer = find_peer(id);
  peer.departed = false;
  return peer;
}

void Engine::remove_peer(Peer& peer) {
  const std::scoped_lock lock{lock_};
  peer.departed = true;
}

Welcome Engine::welcome(ProcessId peer) {
  const std::scoped_lock lock{lock_};
  return queues_.welcome(find_peer(peer).alias);
}

void Engine::await_connection(Route& route, Operation& operation,
                              std::unique_lock<SpinLock>& lock) {
  const bool first = route.unconnected.empty();
  route.unconnected.push(operation);
  if (!first) return;
  ++unconnected_routes_;
  lock.unlock();
  hooks_.connect(route.peer->id, SendId::queue(route.stamp));
}

void Engine::establish(ProcessId peer, unsigned queue, ibv_qp* qp, const Welcome& theirs) {
  const std::scoped_lock lock{lock_};
  std::vector<Route>& routes = find_peer(peer).routes;
  SendQueue& sender =
      send_queues_.try_emplace(qp, qp, queues_.send_depth(queue), routes[queue], resources_)
          .first->second;
  for (unsigned each = 0; each < routes.size(); ++each) {
    // An XRC QP reaches all of the peer's queues.
    if (each != queue && queues_.xrc() == nullptr) continue;
    Route& route = routes[each];
    route.link = Link{&sender, theirs.fence, theirs.srqs[each], Label::of(theirs.alias)};
    if (!route.unconnected.empty()) --unconnected_routes_;
    while (Operation* operation = route.unconnected.pop()) sender.add(*operation);
  }
  post(sender);
}

// Sending.

unsigned Engine::queue_for(std::size_t size) const {
  unsigned queue = 0;
  while (queue < fragments_.size() && size > fragments_[queue].size()) ++queue;
  return queue;
}

Fragment* Engine::allocate(std::size_t size, std::uint32_t flags) {
  const unsigned queue = queue_for(size);
  if (queue == fragments_.size()) return nullptr;
  const std::scoped_lock lock{lock_};
  Fragment* fragment = fragments_[queue].take();
  if (fragment == nullptr) [[unlikely]] {
    recall_silent_sends();
    return nullptr;
  }
  fragment->segment = {.seg_addr = {.lval = fragment->data.addr}, .seg_len = size};
  fragment->des_flags = flags;
  fragment->des_cbfunc = nullptr;
  return fragment;
}

void Engine::recall_silent_sends() {
  for (auto& [qp, queue] : send_queues_) {
    queue.ask_for_proof();
    post(queue);
  }
}

void Engine::release(Fragment& fragment) {
  const std::scoped_lock lock{lock_};
  fragments_[fragment.pool].give(fragment);
}

bool Engine::is_clear(Peer& peer, std::size_t size) {
  const unsigned queue = queue_for(size);
  if (queue == fragments_.size()) return false;
  const std::scoped_lock lock{lock_};
  const std::optional<Link>& link = peer.routes[queue].link;
  if (!link) return false;
  if (link->queue->backed_up()) post(*link->queue);
  return link->queue->has_room();
}

bool Engine::send(Peer& peer, Fragment& fragment, std::uint8_t tag) {
  const auto size = static_cast<std::uint32_t>(fragment.segment.seg_len);
  // A caller may have used less than it allocated, and a smaller queue's buffers cost less.
  Route& route = peer.routes[std::min<unsigned>(queue_for(size), fragment.pool)];
  fragment.route = &route;
  fragment.tag = tag;
  fragment.data.length = size;
  fragment.request.num_sge = size == 0 ? 0 : 1;
  fragment.request.next = nullptr;
  const bool fits_inline = size <= queues_.inline_limit();
  fragment.request.send_flags = fits_inline ? IBV_SEND_INLINE : 0;
  fragment.urgency = SendQueue::awaited;
  fragment.reported = false;

  std::unique_lock lock{lock_};
  counters::sends.add();
  if (!route.link) [[unlikely]] {
    await_connection(route, fragment, lock);
    return false;
  }
  constexpr std::uint32_t disposal =
      MCA_BTL_DES_FLAGS_BTL_OWNERSHIP | MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
  const bool unwatched = (fragment.des_flags & disposal) == MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
  FragmentPool& pool = fragments_[fragment.pool];
  SendQueue& queue = *route.link->queue;
  if (unwatched && fits_inline && queue.post_inline(fragment.request, route, tag)) {
    pool.give(fragment);
    return true;
  }
  if (unwatched && !pool.stretched()) fragment.urgency = std::min(pool.size(), SendQueue::awaited);
  queue.add(fragment);
  post(queue);
  fragment.reported = unwatched && !queue.has_waiting();
  if (!fragment.reported) fragment.urgency = SendQueue::awaited;
  return fragment.reported;
}

void Engine::start(Peer& peer, Transfer& transfer, std::unique_lock<SpinLock>& lock) {
  Route& route = peer.routes.front();
  transfer.route = &route;
  transfer.urgency = SendQueue::awaited;
  transfer.request.sg_list = &transfer.data;
  transfer.request.num_sge = transfer.data.length == 0 ? 0 : 1;
  transfer.epoch = epoch_ % 2;
  ++pending_[transfer.epoch];
  if (!route.link) [[unlikely]] {
    await_connection(route, transfer, lock);
    return;
  }
  SendQueue& queue = *route.link->queue;
  queue.add(transfer);
  if (transfer.data.length <= largest_chained && queue.worth_chaining()) {
    list(queue);
  } else {
    post(queue);
  }
}

void Engine::post(SendQueue& queue) {
  if (const int error = queue.post_waiting(); error != 0) [[unlikely]] {
    note(queue.first_route().peer->id, queues_.device().explain("ibv_post_send", error));
  }
  if (queue.backed_up()) list(queue);
}

void Engine::list(SendQueue& queue) {
  if (!std::exchange(queue.listed, true)) backed_up_.push_back(&queue);
}

void Engine::post_backed_up() {
  for (SendQueue* queue : backed_up_) post(*queue);
  std::erase_if(backed_up_, [](SendQueue* queue) {
    queue->listed = queue->backed_up();
    return !queue->listed;
  });
}

// Completions.

[[gnu::always_inline]] inline int Engine::poll() {
  std::array<ibv_wc, poll_batch> completions;
  const int count = ibv_poll_cq(completions_, poll_batch, completions.data());
  if (count < 0) [[unlikely]] {
    note_failed_call("ibv_poll_cq", EIO);
    return 0;
  }
  for (const ibv_wc& completion : std::span{completions}.first(count)) {
    const std::uint64_t id = completion.wr_id;
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      handle_error(completion);
    } else if (SendId::is_send(id)) {
      const Route& route = peers_[SendId::alias(id)]->routes[SendId::queue(id)];
      route.link->queue->retire(SendId::sequence(id), done_);
    } else {
      Slot& slot = *reinterpret_cast<Slot*>(id);
      slot.length = completion.byte_len;
      slot.label = completion.imm_data;
      arrivals_.push(slot);
    }
  }
  if (!backed_up_.empty()) post_backed_up();
  return count;
}

[[gnu::cold]] void Engine::handle_error(const ibv_wc& completion) {
  const std::string status =
      text("status ", static_cast<int>(completion.status), ", ",
           ibv_wc_status_str(completion.status), advice_for(completion.status));
  if (SendId::is_send(completion.wr_id)) {
    const Peer& peer = *peers_[SendId::alias(completion.wr_id)];
    // Under XRC the broken QP serves other peers too.
    if (!peer.departed || queues_.xrc() != nullptr) note(peer.id, status);
  } else if (completion.status != IBV_WC_WR_FLUSH_ERR) {
    // A flushed receive only echoes an error that a send or an event reports better.
    note({}, text("a receive ended with ", status));
  }
}

[[gnu::always_inline]] inline void Engine::deliver(std::uint32_t label, void* bytes,
                                                   std::size_t length) {
  const std::uint8_t tag = Label::tag(label);
  const mca_btl_active_message_callback_t& handler = mca_btl_base_active_message_trigger[tag];
  const mca_btl_base_segment_t segment{.seg_addr = {.pval = bytes}, .seg_len = length};
  const mca_btl_base_receive_descriptor_t message{
      .endpoint = endpoint_of(peers_[Label::alias(label)].get()),
      .des_segments = &segment,
      .des_segment_count = 1,
      .tag = tag,
      .cbdata = handler.cbdata};
  counters::receives.add();
  lock_.unlock();
  handler.cbfunc(&module_, &message);
  lock_.lock();
}

[[gnu::always_inline]] inline void Engine::recycle(Slot& slot) {
  if (const int error = slot.home->recycle(slot); error != 0) [[unlikely]] {
    note_failed_call("posting receive buffers", error);
  }
}

int Engine::progress() {
  if (!lock_.try_lock()) return 0;
  visited_ = true;
  int events = 0;
  if (behind_) [[unlikely]] {
    events = catch_up();
  }
  events += poll();
  // What was polled stays in these queues until its turn, so a nested call carries on in order.
  while (Slot* slot = arrivals_.pop()) {
    deliver(slot->label, pointer_to(slot->buffer.addr), slot->length);
    recycle(*slot);
  }
  if (!done_.empty()) events += finish_operations();
  lock_.unlock();
  return events;
}

int Engine::finish_operations() {
  int count = 0;
  for (; Operation* operation = done_.pop(); ++count) {
    mca_btl_base_endpoint_t* endpoint = endpoint_of(operation->route->peer);
    if (operation->kind == Operation::Kind::message) {
      auto& fragment = static_cast<Fragment&>(*operation);
      const bool owned = (fragment.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;
      if (!fragment.reported && fragment.des_cbfunc != nullptr) {
        lock_.unlock();
        fragment.des_cbfunc(&module_, endpoint, &fragment, OPAL_SUCCESS);
        lock_.lock();
      }
      if (owned) fragments_[fragment.pool].give(fragment);
      continue;
    }
    auto& transfer = static_cast<Transfer&>(*operation);
    const Callback callback = transfer.callback;
    --pending_[transfer.epoch];
    transfers_.give(transfer);
    if (callback.function == nullptr) continue;
    lock_.unlock();
    callback.function(&module_, endpoint, callback.local_address, callback.local_handle,
                      callback.context, callback.data, OPAL_SUCCESS);
    lock_.lock();
  }
  return count;
}

void Engine::flush() {
  std::unique_lock lock{lock_};
  const std::uint64_t mine = epoch_;
  bool complete = false;
  // Callers spin on this alone, so it makes progress even when nothing is pending.
  while (!complete) {
    lock.unlock();
    if (progress() == 0) mca::progress();
    lock.lock();
    if (epoch_ == mine && pending_[(mine + 1) % 2] == 0) ++epoch_;
    complete = epoch_ > mine + 1 || (epoch_ > mine && pending_[mine % 2] == 0);
  }
}

void Engine::drain() {
  // A peer that has already gone never answers, and has what it wanted. That is common, so only a
  // message that has not even left is worth a long wait.
  const auto start = Clock::now();
  const auto patience = [this] {
    return std::chrono::seconds{unconnected_routes_ == 0 && backed_up_.empty() ? 1 : 10};
  };
  std::unique_lock lock{lock_};
  while (!trouble_ && Clock::now() < start + patience()) {
    recall_silent_sends();
    const auto is_idle = [](const auto& entry) { return entry.second.idle(); };
    if (unconnected_routes_ == 0 && std::ranges::all_of(send_queues_, is_idle)) return;
    poll();
    while (Slot* slot = arrivals_.pop()) recycle(*slot);
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
}

// While the program is outside MPI.

bool Engine::stand_in() {
  for (bool worked = false;; worked = true) {
    const std::scoped_lock lock{lock_};
    if (std::exchange(visited_, false) || trouble_) return worked;
    if (set_aside_bytes_ >= parameters().backlog_limit.value()) return false;
    // Polling on for sends alone would race a program that is posting them one after another.
    if (poll() < poll_batch && arrivals_.empty()) return worked || !backed_up_.empty();
    while (Slot* slot = arrivals_.pop()) {
      const std::byte* bytes = pointer_to(slot->buffer.addr);
      set_aside_.push_back({slot->label, {bytes, bytes + slot->length}});
      set_aside_bytes_ += sizeof(SetAside) + slot->length;
      counters::set_aside.add();
      behind_ = true;
      recycle(*slot);
    }
  }
}

[[gnu::cold]] int Engine::catch_up() {
  int count = 0;
  for (; !trouble_ && !set_aside_.empty(); ++count) {
    SetAside message = std::move(set_aside_.front());
    set_aside_.pop_front();
    set_aside_bytes_ -= sizeof(SetAside) + message.bytes.size();
    visited_ = true;
    deliver(message.label, message.bytes.data(), message.bytes.size());
  }
  if (trouble_) report();
  behind_ = false;
  return count;
}

// Failure.

void Engine::fail(std::optional<ProcessId> peer, std::string why) {
  const std::scoped_lock lock{lock_};
  note(peer, std::move(why));
}

[[gnu::cold]] void Engine::note(std::optional<ProcessId> peer, std::string why) {
  // The first error is the cause, and the rest its echoes.
  if (!trouble_) trouble_ = Trouble{peer, std::move(why)};
  behind_ = true;
}

[[gnu::cold, gnu::noinline]] void Engine::note_failed_call(const char* call, int error) {
  note({}, queues_.device().explain(call, error));
}

void Engine::report() {
  // Only a thread inside MPI may look the peer's host up. The lock stays held: nothing may go on.
  const std::string port = queues_.device().port().name();
  mca::fatal(trouble_->peer ? text("btl openib cannot reach ", mca::describe(*trouble_->peer),
                                   " through ", port, ": ", trouble_->why)
                            : text("btl openib has failed on ", port, ": ", trouble_->why));
}

}  // namespace godwit::openib
