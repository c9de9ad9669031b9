// Decides, round by round, whether a buffer goes through a shared stage or is read by the kernel.
// Two plain copies beat one by the kernel between cores that share a cache, and lose between
// others. Ranks and virtual processors move, so the choice follows measured times and not the
// topology.
#pragma once

#include <cstdint>
#include <limits>

namespace godwit::part {

class StageChoice {
 public:
  /// For the current round.
  [[nodiscard]] bool staged() const { return staged_; }

  /// One of the receiver's copies in this round.
  void record(std::uint64_t bytes, std::uint64_t nanoseconds) {
    bytes_ += bytes;
    nanoseconds_ += nanoseconds;
  }
  void end_round();

 private:
  static constexpr unsigned shortest_wait = 8;
  static constexpr unsigned longest_wait = 512;

  bool staged_ = false;
  bool may_lose_once_ = true;  // One slow round may be page faults, or a lost time slice.
  unsigned wait_ = shortest_wait;
  unsigned rounds_until_trial_ = shortest_wait;
  double kernel_cost_ = std::numeric_limits<double>::infinity();  // The least, for each byte.
  std::uint64_t bytes_ = 0;
  std::uint64_t nanoseconds_ = 0;
};

}  // namespace godwit::part
