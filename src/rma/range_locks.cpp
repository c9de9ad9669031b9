#include "range_locks.hpp"

#include "godwit/mca/threads.hpp"

namespace godwit::rma {

void RangeLocks::lock(Mask mask) {
  for (mca::Backoff backoff;;) {
    // In ascending order, so that two lockers cannot wait for each other.
    for (Mask rest = mask; rest != 0; rest &= rest - 1) {
      Word& stripe = stripes[std::countr_zero(rest)];
      while ((stripe.version.load(std::memory_order_relaxed) & 1) != 0 || !try_take(stripe)) {
        backoff.pause();
      }
    }
    if (!adapter_holds()) return;
    unlock(mask);
    while (adapter_holds()) backoff.pause();
  }
}

}  // namespace godwit::rma
