#include "pacing.hpp"

#include "godwit/mca/job.hpp"
#include "godwit/mca/progress.hpp"

namespace godwit::rma {

constinit std::atomic<bool> seems_to_wait{false};

void let_others_advance(std::uint64_t calls) {
  // Where ranks outnumber cores Open MPI's loop gives the core away, which a rank that is doing
  // useful work can seldom afford.
  constexpr std::uint64_t calls_per_yield = 128 * calls_per_progress;
  if (!mca::oversubscribed() || calls % calls_per_yield == 0 ||
      seems_to_wait.exchange(false, std::memory_order_relaxed)) {
    mca::progress();
  }
}

}  // namespace godwit::rma
