// Chooses between two ways to copy by timing them as copies pass. Which one wins depends on the
// caches that two cores share, by a factor of two either way, and ranks can move.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace godwit {

/// `Way` is an enumeration of two values. The first is tried first.
template <class Way>
class FasterWay {
 public:
  /// The way that has been faster, and now and then the other.
  [[nodiscard]] Way choose() {
    // A trial takes two copies, since the first finds the caches as the other way left them.
    constexpr unsigned period = 128;
    const unsigned turn = turns_++;
    if (turn < 4) return static_cast<Way>(turn / 2);
    const bool on_trial = turn % period >= period - 2;
    if (!on_trial) second_is_faster_ = costs_[1] < costs_[0];
    return static_cast<Way>(on_trial != second_is_faster_);
  }

  void record(Way way, std::size_t bytes, std::uint64_t nanoseconds) {
    const float cost = static_cast<float>(nanoseconds) / static_cast<float>(bytes);
    float& known = costs_[static_cast<std::size_t>(way)];
    // Interruptions only ever add time, so one slow copy counts for little.
    known = known == 0 ? cost : std::min(cost, known * 1.25F);
  }

 private:
  std::array<float, 2> costs_{};
  unsigned turns_ = 0;
  bool second_is_faster_ = false;
};

}  // namespace godwit
