// The arithmetic of partitions: which ones the sender has readied, and which of the receiver's own
// they fill.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "godwit/core/memory.hpp"

namespace godwit::part {

/// Neighbouring partitions.
struct Range {
  std::size_t first = 0;
  std::size_t count = 0;

  [[nodiscard]] std::size_t end() const { return first + count; }
  [[nodiscard]] bool empty() const { return count == 0; }
};

/// One for each of the sender's partitions. It holds the low byte of the last round in which the
/// partition was ready, so nobody has to clear it. Flags are read by words: an array of them is
/// aligned to 8 bytes and has `flag_bytes`.
using Flag = std::uint8_t;

[[nodiscard]] constexpr std::size_t flag_bytes(std::size_t partitions) {
  return round_up(partitions, sizeof(std::uint64_t));
}

/// Release pairs with the acquire in the scans below: the partition's data comes before its flag.
inline void raise(Flag& flag, Flag round) {
  std::atomic_ref{flag}.store(round, std::memory_order_release);
}

/// The first of the partitions from `from` on whose flag is not `round`; `count` if there is none.
[[nodiscard]] std::size_t first_unready(const Flag* flags, Flag round, std::size_t from,
                                        std::size_t count);

/// Which of the sender's partitions have been taken for delivery in this round.
class Ledger {
 public:
  explicit Ledger(std::size_t partitions = 0);

  void begin(Flag round);
  /// The first range at or after `from` that is ready and not taken; empty if there is none.
  [[nodiscard]] Range next(const Flag* flags, std::size_t from = 0) const;
  void take(Range range);

  [[nodiscard]] std::size_t missing() const { return missing_; }
  /// All partitions before this one are taken.
  [[nodiscard]] std::size_t prefix() const { return prefix_; }

 private:
  std::size_t partitions_;
  std::size_t missing_ = 0;
  std::size_t prefix_ = 0;
  Flag round_ = 0;
  std::vector<Flag> taken_;
};

/// Which of the receiver's partitions have wholly arrived in this round.
class Arrivals {
 public:
  explicit Arrivals(std::size_t partitions = 0) : arrived_(partitions) {}

  void begin();
  /// `range` counts in the sender's partitions, of which there are `sender_partitions`.
  void add(Range range, std::size_t sender_partitions);
  [[nodiscard]] bool has(std::size_t partition) const { return arrived_[partition] != 0; }

 private:
  void fill_partly(std::size_t partition, std::uint64_t units, std::uint64_t units_in_whole);

  std::vector<std::uint8_t> arrived_;
  std::vector<std::uint32_t> filled_;  // Made only if the two sides cut the buffer differently.
};

}  // namespace godwit::part
