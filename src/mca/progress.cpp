#include "godwit/mca/progress.hpp"

#include <sched.h>

#include <atomic>

#include "godwit/mca/ompi.hpp"

namespace godwit::mca {
namespace {

constinit std::atomic<int> active_hooks = 0;
constinit int (*progress_loop)() = opal_progress;

}  // namespace

void ProgressHook::add_user() {
  const std::scoped_lock lock{mutex_};
  if (users_++ > 0) return;
  ++active_hooks;
  opal_progress_register(callback_);
}

void ProgressHook::remove_user() {
  const std::scoped_lock lock{mutex_};
  if (--users_ > 0) return;
  --active_hooks;
  opal_progress_unregister(callback_);
}

bool hooks_active() { return active_hooks.load(std::memory_order_relaxed) > 0; }

void progress() { progress_loop(); }

void set_progress_loop(int (*loop)()) { progress_loop = loop; }

void Waiter::let_others_advance() {
  since_progress_ = 0;
  progress_loop();
  // Open MPI counts ranks against cores, but not threads: one of ours may need this core.
  constexpr unsigned polls_before_yield = 256;
  rounds_ += polls_;
  if (rounds_ >= polls_before_yield && opal_using_threads() && !opal_progress_yield_when_idle) {
    sched_yield();
  }
}

}  // namespace godwit::mca
