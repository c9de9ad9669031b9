// Memory that the node's other ranks can map. All of it lies in one nameless file, so it needs one
// descriptor, no room in /dev/shm, and vanishes with the last process however that ends.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "godwit/core/extent_allocator.hpp"
#include "godwit/core/memory.hpp"

namespace godwit::shm {

/// A place in a heap, in a form that other processes can resolve. Adding bytes to it is valid
/// within one allocation.
enum class HeapRef : std::uint64_t { none = 0 };

inline constexpr unsigned heap_offset_bits = 48;
[[nodiscard]] inline HeapRef operator+(HeapRef ref, std::size_t bytes) {
  return HeapRef{static_cast<std::uint64_t>(ref) + bytes};
}
[[nodiscard]] inline std::size_t segment_of(HeapRef ref) {
  return (static_cast<std::uint64_t>(ref) >> heap_offset_bits) - 1;
}
[[nodiscard]] inline std::size_t offset_of(HeapRef ref) {
  return static_cast<std::uint64_t>(ref) & ((std::uint64_t{1} << heap_offset_bits) - 1);
}

/// A part of the file that is mapped as one. Segments grow geometrically and never go away, so a
/// peer's mapping cannot become stale.
struct Segment {
  std::uint64_t file_offset;
  std::uint64_t size;
};
using SegmentTable = std::array<Segment, 96>;

/// Safe from any thread.
class Heap {
 public:
  /// Uses `file` from `first_offset` on, lists its segments in `table`, and hands out at most
  /// `limit` bytes through `allocate`.
  Heap(int file, std::uint64_t first_offset, SegmentTable& table, std::size_t limit);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  /// Null when memory is short. The contents are arbitrary.
  [[nodiscard]] std::byte* allocate(std::size_t bytes, std::size_t alignment = cache_line);
  [[nodiscard]] std::byte* allocate_zeroed(std::size_t bytes, std::size_t alignment);
  /// For Godwit's own small state, which `limit` does not refuse.
  [[nodiscard]] std::byte* allocate_state(std::size_t bytes, std::size_t alignment = line_pair);
  /// Returns false, and does nothing, for memory that is not the heap's.
  bool free(void* memory);

  /// `HeapRef::none` unless the whole range lies in the heap. Takes no lock.
  [[nodiscard]] HeapRef ref_of(const void* memory, std::size_t bytes = 1) const;
  [[nodiscard]] std::byte* segment(std::size_t index) const { return mappings_[index].data(); }
  [[nodiscard]] std::size_t in_use() const { return in_use_; }

  /// Around fork: the child gets a private copy, as it does of ordinary memory.
  void before_fork();
  void after_fork(bool in_child);

 private:
  [[nodiscard]] std::byte* take(std::size_t bytes, std::size_t alignment, std::size_t limit);
  [[nodiscard]] bool grow(std::size_t bytes);
  [[nodiscard]] std::byte* pointer_of(HeapRef ref) const;
  void return_free_pages();

  std::mutex mutex_;
  int file_;
  std::uint64_t file_size_;
  SegmentTable& table_;
  std::size_t limit_;
  std::array<std::span<std::byte>, std::tuple_size_v<SegmentTable>> mappings_;
  std::array<void*, std::tuple_size_v<SegmentTable>> snapshots_{};
  std::atomic<std::size_t> segments_{0};
  ExtentAllocator extents_;
  std::size_t in_use_ = 0;
  std::size_t peak_ = 0;  // Since free pages were last returned.
  bool in_child_ = false;
};

/// Whether the kernel refuses to overcommit, so that an untouched shared page could later fault.
[[nodiscard]] bool must_reserve_pages();
/// Makes sure that touching this part of `file` cannot raise SIGBUS.
[[nodiscard]] bool reserve_pages(int file, std::uint64_t offset, std::size_t bytes);
/// Sets the size of `file`, unless that would exceed the limit on file sizes.
[[nodiscard]] bool resize_file(int file, std::uint64_t size);

}  // namespace godwit::shm
