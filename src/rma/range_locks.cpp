#include "range_locks.hpp"

#include "godwit/mca/threads.hpp"

namespace godwit::rma {

void RangeLocks::lock(Mask mask) {
  for (mca::Backoff backoff;;) {
    // In ascending order, so that two lockers cannot wait for each other.
    for (Mask rest = mask; rest != 0; rest &= rest - 1) {
      Lock& stripe = stripes[std::countr_zero(rest)];
      while (stripe.held() || !stripe.try_take()) backoff.pause();
      if (stripe.open.load(std::memory_order_relaxed)) close(stripe);
    }
    if (!adapter.held()) return;
    unlock(mask);
    while (adapter.held()) backoff.pause();
  }
}

void RangeLocks::close(Lock& stripe) {
  stripe.handovers = 0;
  // Sequentially consistent, as in try_seat: whoever takes a seat after this sees the stripe
  // closed.
  stripe.open.store(false);
  for (const Lock& seat : seats) {
    const std::uint64_t version = seat.version.load();
    for (mca::Backoff backoff; version % 2 != 0 && seat.version.load() == version;) backoff.pause();
  }
}

RangeLocks::Lock* RangeLocks::try_seat(const Lock& stripe) {
  // Threads' control blocks lie a stack apart, which is a few pages more than a power of two.
  const std::size_t thread =
      mca::multithreaded() ? address_of(__builtin_thread_pointer()) / (4 * KiB) : 0;
  for (std::size_t attempt = 0; attempt < seat_count; ++attempt) {
    Lock& seat = seats[(place_on_node + thread + attempt) % seat_count];
    if (!seat.try_take()) continue;
    if (stripe.open.load() && !adapter.held()) return &seat;
    seat.release();
    break;
  }
  return nullptr;
}

}  // namespace godwit::rma
