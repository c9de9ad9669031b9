// Copies between contiguous and typed buffers in this process.
#pragma once

#include <cstring>
#include <span>

#include "godwit/core/layout.hpp"

namespace godwit {

/// From this size on, source and destination no longer fit the first-level cache together.
inline constexpr std::size_t long_copy = 24 * KiB;
/// On x86 it replaces whole lines without first fetching them, which memcpy does not always do. So
/// it also suits much shorter copies whose lines are in another core's cache.
void copy_long(void* to, const void* from, std::size_t bytes);

/// memcpy, without a call for the smallest sizes. One word is copied by one store.
[[gnu::always_inline]] inline void copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes == 8) [[likely]] {
    std::memcpy(to, from, 8);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes >= long_copy) {
    copy_long(to, from, bytes);
  } else if (bytes != 0) {
    std::memcpy(to, from, bytes);
  }
}

void copy_blocks(std::byte* to, std::ptrdiff_t to_stride, const std::byte* from,
                 std::ptrdiff_t from_stride, std::size_t length, std::size_t count);

/// `shift` is added to each of the run's addresses.
void gather(std::span<const Run> runs, std::byte* to, std::ptrdiff_t shift = 0);
void scatter(std::span<const Run> runs, const std::byte* from, std::ptrdiff_t shift = 0);

/// Each moves `bytes` and advances its cursors.
void pack(Cursor& from, std::byte* to, std::size_t bytes);
void unpack(Cursor& to, const std::byte* from, std::size_t bytes);
void copy(Cursor& to, Cursor& from, std::size_t bytes);

}  // namespace godwit
