// Where the bytes of a typed buffer lie, and a cursor that walks them in order.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "godwit/core/memory.hpp"

namespace godwit {

/// `count` blocks of `length` bytes, each `stride` after the one before.
struct Run {
  Address address;
  std::size_t length;
  std::size_t count = 1;
  std::ptrdiff_t stride = 0;

  [[nodiscard]] std::size_t bytes() const { return length * count; }
  [[nodiscard]] Address block(std::size_t index) const { return address + index * stride; }
  /// The lowest address touched, and one past the highest.
  [[nodiscard]] Address low() const { return stride < 0 ? block(count - 1) : address; }
  [[nodiscard]] Address high() const { return (stride < 0 ? address : block(count - 1)) + length; }
};

/// One step of a datatype's description: blocks, or the start or end of a loop. It has the shape
/// of Open MPI's own steps, so a committed datatype is walked where it lies. There is nothing to
/// flatten, and no cache that a freed datatype could leave stale.
struct Step {
  static constexpr std::uint16_t loop_start = 0;
  static constexpr std::uint16_t loop_end = 1;

  std::uint16_t flags;
  std::uint16_t unit;   // One of the two above, or an index into Layout::unit_sizes.
  std::uint32_t count;  // Blocks; for a loop, the distance between its start and its end.
  union {
    std::size_t units;      // In each block.
    std::uint32_t repeats;  // Of a loop.
  };
  std::ptrdiff_t stride;
  std::ptrdiff_t offset;  // Of the first block; for a loop's start, from one pass to the next.
};

/// A view of `count` items of one datatype. It is valid while that datatype lives.
struct Layout {
  std::size_t bytes = 0;
  std::ptrdiff_t low = 0;  // The bytes lie in [low, high), relative to the buffer's address.
  std::ptrdiff_t high = 0;
  const Step* steps = nullptr;  // Null if the bytes are contiguous.
  std::size_t step_count = 0;
  std::size_t count = 1;
  std::ptrdiff_t extent = 0;
  const std::size_t* unit_sizes = nullptr;
  void* datatype = nullptr;  // What owns the steps.

  [[nodiscard]] static Layout of_bytes(std::size_t bytes) {
    return {.bytes = bytes, .high = static_cast<std::ptrdiff_t>(bytes)};
  }
  [[nodiscard]] bool contiguous() const { return steps == nullptr; }
};

/// A position in the byte stream of a typed buffer.
class Cursor {
 public:
  Cursor() : Cursor{Run{0, 0}} {}
  explicit Cursor(const Run& run) : run_{run}, remaining_{run.bytes()} {}
  Cursor(Address buffer, const Layout& layout);
  Cursor(const void* buffer, const Layout& layout) : Cursor{address_of(buffer), layout} {}

  [[nodiscard]] std::size_t remaining() const { return remaining_; }

  /// The next bytes, at most `limit` of them and at least one. Needs `remaining() > 0`.
  [[nodiscard]] Run take(std::size_t limit) {
    if (run_.count == 0) load_next_run();
    if (used_ != 0 || run_.bytes() > limit) return take_part(limit);
    const Run whole = run_;
    run_.count = 0;
    remaining_ -= whole.bytes();
    return whole;
  }

  void skip(std::size_t bytes);

 private:
  void load_next_run() {
    if (next_ == end_ || next_->unit <= Step::loop_end) [[unlikely]] {
      find_next_blocks();
    }
    const Step& step = *next_++;
    run_ = {base_ + step.offset, step.units * unit_sizes_[step.unit], step.count, step.stride};
  }
  void find_next_blocks();
  Run take_part(std::size_t limit);

  Run run_;               // What is left of the current step.
  std::size_t used_ = 0;  // Of its first block.
  std::size_t remaining_;
  Address base_ = 0;
  const Step* next_ = nullptr;
  const Step* first_ = nullptr;
  const Step* end_ = nullptr;
  const std::size_t* unit_sizes_ = nullptr;
  std::ptrdiff_t extent_ = 0;
  std::size_t item_bytes_ = 0;
  unsigned depth_ = 0;
  // Only loops that repeat are entered here, and each doubles the size, so 64 always suffice.
  std::array<std::uint32_t, 64> passes_left_;
};

}  // namespace godwit
