// Whether a neighbour's large messages are faster through the ring or by the kernel's copy. The
// ring wins twofold between cores that share a cache and loses as much between others, and ranks
// can move, so this is measured as messages pass.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace godwit::pml {

class RouteChooser {
 public:
  enum Way : std::uint8_t { ring, kernel };

  /// The way that has been faster, and now and then the other.
  [[nodiscard]] Way choose() {
    // A trial takes two messages, since the first finds the caches as the other way left them.
    constexpr unsigned period = 128;
    const unsigned turn = turns_++;
    if (turn < 4) return turn < 2 ? kernel : ring;
    const bool on_trial = turn % period >= period - 2;
    if (!on_trial) faster_ = costs_[ring] < costs_[kernel] ? ring : kernel;
    return on_trial == (faster_ == ring) ? kernel : ring;
  }

  void record(Way way, std::size_t bytes, std::uint64_t nanoseconds) {
    const float cost = static_cast<float>(nanoseconds) / static_cast<float>(bytes);
    // Interruptions only ever add time, so one slow message counts for little.
    costs_[way] = costs_[way] == 0 ? cost : std::min(cost, costs_[way] * 1.25F);
  }

 private:
  std::array<float, 2> costs_{};
  unsigned turns_ = 0;
  Way faster_ = kernel;
};

}  // namespace godwit::pml
