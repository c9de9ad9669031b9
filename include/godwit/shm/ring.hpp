// A queue of records in shared memory, with one writer. A record's header is also its flag, so a
// small record reaches the reader in one cache line.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "godwit/core/memory.hpp"
#include "godwit/mca/job.hpp"

namespace godwit::shm {

/// Starts as zeros. A position counts bytes since then, the unused ends of laps included.
struct RingControl {
  /// The writer may reuse everything before this position.
  alignas(line_pair) std::atomic<std::uint64_t> released;
  ProcessId writer;
  /// For a ring that two processes read in turns: whose turn it is, and how far they have come.
  alignas(line_pair) std::atomic<std::uint32_t> reading;
  std::atomic<std::uint64_t> read;
};

struct Ring {
  static constexpr std::size_t largest_capacity = 256 * KiB;
  /// So 56 bytes of a record share its first line. Records are aligned to 8 bytes.
  static constexpr std::size_t header_size = 8;
  static constexpr std::uint64_t ends_lap = 1U << 31;

  RingControl* control = nullptr;
  std::byte* data = nullptr;
  std::size_t capacity = 0;  // A power of two.

  [[nodiscard]] std::size_t largest_record() const { return capacity / 4 - header_size; }
  [[nodiscard]] std::size_t offset(std::uint64_t position) const {
    return position & (capacity - 1);
  }
  [[nodiscard]] std::uint64_t next_lap(std::uint64_t position) const {
    return (position | (capacity - 1)) + 1;
  }
  [[nodiscard]] std::atomic_ref<std::uint64_t> header(std::uint64_t position) const {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(data + offset(position))};
  }
  /// The upper half of a valid header. It differs from lap to lap and is never zero.
  [[nodiscard]] static std::uint32_t stamp(std::uint64_t position) {
    return static_cast<std::uint32_t>(position / cache_line) | 1U << 31;
  }
  [[nodiscard]] bool holds_record(std::uint64_t position) const {
    return header(position).load(std::memory_order_relaxed) >> 32 == stamp(position);
  }
  [[nodiscard]] static std::size_t footprint(std::size_t bytes) {
    return round_up(header_size + bytes, cache_line);
  }
};

class RingWriter {
 public:
  RingWriter() = default;
  explicit RingWriter(const Ring& ring);
  [[nodiscard]] const Ring& ring() const { return ring_; }
  [[nodiscard]] std::uint64_t position() const { return position_; }

  /// Room for a record of 1 to `largest_record` bytes, or null while the ring is too full.
  [[nodiscard]] std::byte* reserve(std::size_t bytes) {
    if (position_ + Ring::footprint(bytes) >= limit_ && !make_room(bytes)) [[unlikely]] {
      return nullptr;
    }
    return ring_.data + ring_.offset(position_) + Ring::header_size;
  }
  /// The most that `reserve` now grants in the same place.
  [[nodiscard]] std::size_t room() const {
    return limit_ - position_ - cache_line - Ring::header_size;
  }

  /// Shows the reader the first `bytes` of what was reserved. With `rewind` the next record goes to
  /// the ring's start, once that is released: a writer that waits for answers then reuses one line.
  void publish(std::size_t bytes, bool rewind = false) {
    const std::size_t line = ring_.offset(position_) / cache_line;
    const std::size_t lines = Ring::footprint(bytes) / cache_line;
    if (lines > 1 || (!rewind && holds_payload_[line + 1] != 0)) prepare_lines(line, lines, rewind);
    // Release pairs with the acquire in peek, and covers the record and the next header.
    ring_.header(position_).store(
        std::uint64_t{Ring::stamp(position_)} << 32 | (rewind ? Ring::ends_lap : 0) | bytes,
        std::memory_order_release);
    position_ = rewind ? ring_.next_lap(position_) : position_ + lines * cache_line;
  }

  /// Starts to take over a line that a later record will need, so that a stream of small ones does
  /// not wait for each line in turn.
  void prepare_for_more() const {
    prefetch_for_writing(ring_.data + ring_.offset(position_ + 8 * cache_line));
  }

 private:
  bool make_room(std::size_t bytes);
  void prepare_lines(std::size_t first, std::size_t count, bool rewind);

  Ring ring_;
  std::uint64_t position_ = 0;
  std::uint64_t limit_ = 0;  // Free up to here, within this lap.
  std::uint64_t era_ = 0;
  // Old payload could pass for a header, so it is cleared before the reader comes to look at it.
  std::vector<std::uint8_t> holds_payload_;
};

class RingReader {
 public:
  RingReader() = default;
  explicit RingReader(const Ring& ring) : ring_{ring} {}
  [[nodiscard]] const Ring& ring() const { return ring_; }
  [[nodiscard]] std::uint64_t position() const { return position_; }
  void seek(std::uint64_t position) { position_ = position; }

  /// The oldest record, or nothing. It stays valid until it is popped and released.
  [[nodiscard]] std::span<std::byte> peek() {
    for (;;) {
      header_ = ring_.header(position_).load(std::memory_order_acquire);
      if (header_ >> 32 != Ring::stamp(position_)) return {};
      if (size() != 0) [[likely]] {
        return {ring_.data + ring_.offset(position_) + Ring::header_size, size()};
      }
      pop();  // An empty record only ends the lap.
    }
  }
  /// Moves past the record that `peek` has just returned.
  void pop() {
    const bool rewind = (header_ & Ring::ends_lap) != 0;
    position_ = rewind ? ring_.next_lap(position_) : position_ + Ring::footprint(size());
  }

  /// Gives popped records' room back to the writer.
  void release() {
    released_ = position_;
    // Release pairs with the acquire in make_room: all reads are over before the room is reused.
    ring_.control->released.store(position_, std::memory_order_release);
  }
  /// The same, but only when much has piled up. A writer that never rewinds needs no more.
  void release_lazily() {
    if (position_ - released_ >= ring_.capacity / 8) release();
  }

 private:
  [[nodiscard]] std::size_t size() const { return header_ & (Ring::ends_lap - 1); }

  Ring ring_;
  std::uint64_t position_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t header_ = 0;
};

}  // namespace godwit::shm
