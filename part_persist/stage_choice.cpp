#include "stage_choice.hpp"

#include <algorithm>
#include <utility>

namespace godwit::part {

void StageChoice::end_round() {
  if (bytes_ == 0) return;
  const double cost = static_cast<double>(std::exchange(nanoseconds_, 0)) /
                      static_cast<double>(std::exchange(bytes_, 0));
  if (!staged_) {
    kernel_cost_ = std::min(kernel_cost_, cost);
    staged_ = --rounds_until_trial_ == 0;
  } else if (2 * cost < kernel_cost_) {  // The sender made a copy too.
    may_lose_once_ = true;
    wait_ = shortest_wait;
  } else if (!std::exchange(may_lose_once_, false)) {
    staged_ = false;
    rounds_until_trial_ = wait_ = std::min(4 * wait_, longest_wait);
  }
}

}  // namespace godwit::part
