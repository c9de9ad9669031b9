// Godwit's place in Open MPI's progress loop, and the way that every blocking call waits.
#pragma once

#include <cstddef>
#include <mutex>

namespace godwit::mca {

/// Keeps `callback` in Open MPI's progress loop exactly while it has a user.
class ProgressHook {
 public:
  explicit constexpr ProgressHook(int (*callback)()) noexcept : callback_{callback} {}
  void add_user();
  void remove_user();

 private:
  int (*callback_)();
  std::mutex mutex_;
  std::size_t users_ = 0;
};

/// Whether any hook has a user: some peer may be waiting for this rank to serve it.
[[nodiscard]] bool hooks_active();

/// Runs Open MPI's progress loop once. The caller holds no lock.
void progress();

/// Replaces Open MPI's loop, for code that runs without MPI_Init.
void set_progress_loop(int (*loop)());

/// Paces a loop that polls for itself, and lets everything else advance now and then.
class Waiter {
 public:
  /// `polls` is how many polls may pass between two runs of Open MPI's loop.
  explicit Waiter(unsigned polls = 1) : polls_{polls} {}
  void idle() {
    if (++since_progress_ >= polls_) let_others_advance();
  }

 private:
  void let_others_advance();
  unsigned polls_;
  unsigned since_progress_ = 0;
  unsigned rounds_ = 0;
};

}  // namespace godwit::mca
