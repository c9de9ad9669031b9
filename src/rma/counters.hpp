// How many operations each path carried.
#pragma once

#include "godwit/core/memory.hpp"
#include "godwit/mca/counter.hpp"
#include "godwit/mca/threads.hpp"

namespace godwit::rma::counters {

extern mca::Counter ring;
extern mca::Counter claimed_back;
extern mca::Counter message;
extern mca::Counter rdma;
extern mca::Counter nic_atomic;
extern mca::Counter taken_over;
extern mca::Counter signals;
extern mca::Counter lock_updates;

/// What a thread counts with no lock, apart from the others so that no cache line bounces.
struct alignas(line_pair) Tally {
  std::atomic<std::uint64_t> mapped;
  /// Synchronisation calls that did not need to wait.
  std::atomic<std::uint64_t> calls;

  [[gnu::always_inline]] static std::uint64_t step(std::atomic<std::uint64_t>& count) {
    const std::uint64_t next = count.load(std::memory_order_relaxed) + 1;
    count.store(next, std::memory_order_relaxed);
    return next;
  }
};

[[gnu::visibility("hidden")]] extern Tally only_tally;
[[nodiscard]] Tally& tally_of_thread();

[[nodiscard]] inline Tally& tally() {
  return mca::multithreaded() ? tally_of_thread() : only_tally;
}

}  // namespace godwit::rma::counters
