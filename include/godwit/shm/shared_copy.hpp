// Lets two processes work on one large copy, one from each end, until they meet. Either can finish
// it alone, and each mostly copies the same part every time, which keeps that part in its cache.
#pragma once

#include <algorithm>
#include <atomic>

#include "godwit/core/memory.hpp"

namespace godwit::shm {

/// Lives in shared memory. Whoever announces it to the other side constructs it first.
class SharedCopy {
 public:
  enum class End : std::uint8_t { front, back };

  /// A claim takes at least `least` bytes, unless fewer are left.
  SharedCopy(std::size_t bytes, std::size_t least)
      : bytes_{bytes},
        unit_{std::max(least, round_up(bytes >> 30, 4 * KiB))},
        unclaimed_{(bytes + unit_ - 1) / unit_} {}

  /// Calls `copy(offset, bytes)` for each piece that this side wins, until none is left.
  template <class Copy>
  void work(End end, Copy copy) {
    // Relaxed: claims only divide the work, and `copied_` publishes it.
    std::uint64_t seen = unclaimed_.load(std::memory_order_relaxed);
    for (;;) {
      const std::uint64_t first = seen >> 32;
      const std::uint64_t last = seen & UINT32_MAX;
      if (first == last) return;
      // Pieces shrink as the two approach, so there are few calls and both end together.
      const std::uint64_t units = (last - first + 2) / 3;
      const std::uint64_t rest = end == End::front ? seen + (units << 32) : seen - units;
      if (!unclaimed_.compare_exchange_weak(seen, rest, std::memory_order_relaxed)) continue;
      const std::size_t offset = (end == End::front ? first : last - units) * unit_;
      const std::size_t size = std::min<std::size_t>(units * unit_, bytes_ - offset);
      copy(offset, size);
      seen = unclaimed_.load(std::memory_order_relaxed);
      // Release pairs with the acquire in `complete`.
      if (const std::size_t all = bytes_;
          copied_.fetch_add(size, std::memory_order_release) + size == all)
        return;
    }
  }

  /// Whether every byte has arrived. The other side may still be looking at this object.
  [[nodiscard]] bool complete() const { return copied_.load(std::memory_order_acquire) == bytes_; }

 private:
  std::size_t bytes_;
  std::size_t unit_;
  std::atomic<std::uint64_t> unclaimed_;  // The first unit, and one past the last.
  std::atomic<std::size_t> copied_{0};
};

}  // namespace godwit::shm
