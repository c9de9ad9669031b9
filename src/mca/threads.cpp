#include "godwit/mca/threads.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "godwit/mca/job.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::mca {

void Backoff::pause() {
  // Whoever is awaited may need this very core, so spinning must end soon.
  const unsigned rounds_to_spin = oversubscribed() ? 3 : 8;
  if (rounds_ >= rounds_to_spin) {
    sched_yield();
    return;
  }
  for (unsigned spins = 2U << std::min(rounds_++, 4U); spins > 0; --spins) relax_core();
}

std::uint64_t now() {
  return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

void Mutex::wait_and_lock() {
  if (!multithreaded()) {
    fatal("MPI was entered twice at once. Threads that do so need MPI_THREAD_MULTIPLE");
  }
  for (Backoff backoff; !try_lock();) backoff.pause();
}

}  // namespace godwit::mca
