// Locks that cost a plain store unless the program asked for MPI_THREAD_MULTIPLE.
#pragma once

#include <atomic>
#include <cstdint>

extern "C" bool opal_uses_threads;

namespace godwit::mca {

/// Ask each time: a later MPI session can turn it on.
[[nodiscard]] inline bool multithreaded() { return opal_uses_threads; }

/// Between two polls of a line that another core will write. Fewer loads then compete with that
/// store, and it arrives sooner.
inline void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Paces a loop that waits for another thread or process and must not call Open MPI meanwhile.
class Backoff {
 public:
  void pause();

 private:
  unsigned rounds_ = 0;
};

/// Monotonic nanoseconds.
[[nodiscard]] std::uint64_t now();

/// Guards one component's state. It is not recursive, and `try_lock` fails for its holder too:
/// that is how a callback learns that it has interrupted the component. Release it before waiting.
class Mutex {
 public:
  [[nodiscard]] bool try_lock() {
    if (held_.load(std::memory_order_relaxed)) return false;
    // Acquire pairs with the release in unlock, so that the last holder's writes are visible.
    if (multithreaded()) return !held_.exchange(true, std::memory_order_acquire);
    held_.store(true, std::memory_order_relaxed);
    return true;
  }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      wait_and_lock();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  void wait_and_lock();
  std::atomic<bool> held_{false};
};

}  // namespace godwit::mca
