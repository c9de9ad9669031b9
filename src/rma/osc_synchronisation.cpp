// Open MPI's calls for synchronisation.
#include <numeric>

#include "godwit/mca/component.hpp"
#include "osc_module.hpp"
#include "pacing.hpp"

namespace godwit::rma {
namespace {

using Until = Window::Until;

template <class Body>
[[gnu::always_inline]] inline int synchronise(Body body) {
  const int code = mca::guarded([&] { return to_mpi(body()); });
  share_the_core();
  return code;
}

bool unchecked(int assertions) { return (assertions & MPI_MODE_NOCHECK) != 0; }

int fence(int assertions, ompi_win_t* win) {
  include_streaming_stores();
  return synchronise([&] {
    return module_of(win).window.fence(
        {(assertions & MPI_MODE_NOPRECEDE) != 0, (assertions & MPI_MODE_NOSUCCEED) != 0});
  });
}

int start(ompi_group_t* group, int assertions, ompi_win_t* win) {
  return synchronise([&] {
    Module& module = module_of(win);
    const std::vector<int>* ranks = module.started.of(*group, *win->w_group);
    return ranks != nullptr ? module.window.start(*ranks, unchecked(assertions))
                            : Status::bad_group;
  });
}

int complete(ompi_win_t* win) {
  include_streaming_stores();
  return synchronise([&] { return module_of(win).window.complete(); });
}

int post(ompi_group_t* group, int assertions, ompi_win_t* win) {
  include_streaming_stores();
  return synchronise([&] {
    Module& module = module_of(win);
    const std::vector<int>* ranks = module.posted.of(*group, *win->w_group);
    return ranks != nullptr ? module.window.post(*ranks, unchecked(assertions)) : Status::bad_group;
  });
}

int wait(ompi_win_t* win) {
  bool ended = false;
  return synchronise([&] { return module_of(win).window.end_exposure(true, ended); });
}

int test(ompi_win_t* win, int* flag) {
  bool ended = false;
  const int code = synchronise([&] { return module_of(win).window.end_exposure(false, ended); });
  if (!ended) mca::progress();
  *flag = ended ? 1 : 0;
  return code;
}

[[gnu::noinline]] int lock_any(int rank, Hold hold, ompi_win_t* win) {
  return synchronise([&] { return module_of(win).window.lock(rank, hold); });
}

[[gnu::hot]] int lock(int type, int rank, int assertions, ompi_win_t* win) {
  const Hold checked = type == MPI_LOCK_EXCLUSIVE ? Hold::exclusive : Hold::shared;
  const Hold hold = unchecked(assertions) ? Hold::unchecked : checked;
  if (progress_is_due() || !module_of(win).window.try_lock_recent(rank, hold)) [[unlikely]] {
    return lock_any(rank, hold, win);
  }
  counters::Tally::step(counters::only_tally.calls);
  return MPI_SUCCESS;
}

[[gnu::noinline]] int unlock_any(int rank, ompi_win_t* win) {
  return mca::guarded([&] { return to_mpi(module_of(win).window.unlock(rank)); });
}

[[gnu::hot]] int unlock(int rank, ompi_win_t* win) {
  return module_of(win).window.try_unlock_recent(rank) ? MPI_SUCCESS : unlock_any(rank, win);
}

int lock_all(int assertions, ompi_win_t* win) {
  return synchronise([&] { return module_of(win).window.lock_all(unchecked(assertions)); });
}

int unlock_all(ompi_win_t* win) {
  return mca::guarded([&] { return to_mpi(module_of(win).window.unlock_all()); });
}

int sync(ompi_win_t* win) {
  // A program that calls this is often polling its window for what a neighbour has just sent.
  const int code = mca::guarded([win] {
    module_of(win).window.serve_neighbours();
    return MPI_SUCCESS;
  });
  note_waiting();
  share_the_core();
  order_stores_before_loads();
  return code;
}

[[gnu::noinline]] int wait_for_one(int rank, ompi_win_t* win, Until until) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  return mca::guarded([&] { return to_mpi(module_of(win).window.flush(rank, until)); });
}

[[gnu::noinline]] int wait_for_all(ompi_win_t* win, Until until) {
  return mca::guarded([&] { return to_mpi(module_of(win).window.flush_all(until)); });
}

template <Until until>
[[gnu::always_inline]] inline int end_flush(int code) {
  if constexpr (until == Until::complete) order_stores_before_loads();
  share_the_core();
  return code;
}

template <Until until>
[[gnu::noinline]] int flush_any(int rank, ompi_win_t* win) {
  return end_flush<until>(module_of(win).window.is_flushed(rank) ? MPI_SUCCESS
                                                                 : wait_for_one(rank, win, until));
}

template <Until until>
[[gnu::hot]] int flush(int rank, ompi_win_t* win) {
  if (module_of(win).window.recent(rank) == nullptr || progress_is_due()) [[unlikely]] {
    return flush_any<until>(rank, win);
  }
  counters::Tally::step(counters::only_tally.calls);
  if constexpr (until == Until::complete) order_stores_before_loads();
  return MPI_SUCCESS;
}

template <Until until>
int flush_all(ompi_win_t* win) {
  return end_flush<until>(module_of(win).window.is_all_flushed() ? MPI_SUCCESS
                                                                 : wait_for_all(win, until));
}

}  // namespace

GroupRanks::~GroupRanks() {
  if (group_ != nullptr) OBJ_RELEASE(group_);
}

const std::vector<int>* GroupRanks::of(ompi_group_t& group, ompi_group_t& window_group) {
  if (&group == group_) return &ranks_;
  if (group_ != nullptr) OBJ_RELEASE(group_);
  group_ = nullptr;
  std::vector<int> members(ompi_group_size(&group));
  std::iota(members.begin(), members.end(), 0);
  ranks_.resize(members.size());
  ompi_group_translate_ranks(&group, static_cast<int>(members.size()), members.data(),
                             &window_group, ranks_.data());
  if (std::ranges::count(ranks_, MPI_UNDEFINED) > 0) return nullptr;
  group_ = &group;
  OBJ_RETAIN(group_);
  return &ranks_;
}

void set_synchronisation_calls(ompi_osc_base_module_t& calls) {
  calls.osc_fence = fence;
  calls.osc_start = start;
  calls.osc_complete = complete;
  calls.osc_post = post;
  calls.osc_wait = wait;
  calls.osc_test = test;
  calls.osc_lock = lock;
  calls.osc_unlock = unlock;
  calls.osc_lock_all = lock_all;
  calls.osc_unlock_all = unlock_all;
  calls.osc_sync = sync;
  calls.osc_flush = flush<Until::complete>;
  calls.osc_flush_all = flush_all<Until::complete>;
  calls.osc_flush_local = flush<Until::buffers_free>;
  calls.osc_flush_local_all = flush_all<Until::buffers_free>;
}

}  // namespace godwit::rma
