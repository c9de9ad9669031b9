// Addresses, alignment, and the memory orderings that have a name.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace godwit {

/// A place in this or another process.
using Address = std::uint64_t;

inline constexpr std::size_t cache_line = 64;
/// Processors fetch lines in pairs, so words that different cores write stay this far apart.
inline constexpr std::size_t line_pair = 2 * cache_line;
inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;

[[nodiscard]] inline Address address_of(const void* pointer) {
  return reinterpret_cast<Address>(pointer);
}

[[nodiscard]] inline std::byte* pointer_to(Address address) {
  return reinterpret_cast<std::byte*>(address);
}

/// `unit` is a power of two.
[[nodiscard]] constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
  return (size + unit - 1) & ~(unit - 1);
}

[[nodiscard]] std::size_t page_size();

template <class Value>
[[nodiscard]] std::span<const std::byte> bytes_of(const Value& value) {
  return std::as_bytes(std::span{&value, 1});
}

/// Reads a value from a place that need not be aligned.
template <class Value>
[[nodiscard]] Value load(const void* place) {
  Value value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <class Value>
void store(void* place, const Value& value) {
  std::memcpy(place, &value, sizeof value);
}

inline void prefetch_for_writing(const std::byte* place) {
#if defined(__x86_64__)
  // Without -mprfchw the builtin fetches for reading. Older processors ignore this instruction.
  asm("prefetchw %0" : : "m"(*place));
#else
  __builtin_prefetch(place, 1);
#endif
}

/// Every earlier ordinary store is visible to all before any later one.
inline void order_stores() {
#if !defined(__SANITIZE_THREAD__)
  std::atomic_thread_fence(std::memory_order_release);
#endif
}

/// Every earlier store, non-temporal ones too, is visible to all before any later load is made.
inline void order_stores_before_loads() {
#if defined(__SANITIZE_THREAD__)
  // ThreadSanitizer models no fences, and a sequentially consistent update orders as much.
  static std::atomic<int> anchor;
  anchor.fetch_add(0);
#else
  // On x86 this is a locked instruction, which also drains the write-combining buffers.
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

/// Brings non-temporal stores, which the C++ model does not know, under a later release store.
inline void include_streaming_stores() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

/// A sequence lock's reader needs this, and its writer order_stores. Neither costs anything on x86.
inline void order_loads_before_loads() {
#if !defined(__SANITIZE_THREAD__)
  std::atomic_thread_fence(std::memory_order_acquire);
#endif
}

/// Makes a sequentially consistent update, just made, as strong as order_stores_before_loads.
inline void complete_update_as_fence() {
#if defined(__x86_64__)
  std::atomic_signal_fence(std::memory_order_seq_cst);  // A locked instruction is one already.
#else
  order_stores_before_loads();
#endif
}

}  // namespace godwit
