#include "counters.hpp"

#include <array>

namespace godwit::rma::counters {

mca::Counter ring{"rma_ring", "One-sided operations on a neighbour's ordinary memory"};
mca::Counter claimed_back{"rma_claimed_back",
                          "Commands that an origin performed for an absent neighbour"};
mca::Counter message{"rma_message", "One-sided operations sent through the network as commands"};
mca::Counter rdma{"rma_rdma", "Puts and gets handed to the network as transfers"};
mca::Counter nic_atomic{"rma_nic_atomic", "Elements accumulated by the adapter's atomics"};
mca::Counter taken_over{"rma_taken_over",
                        "Commands that an origin performed by RDMA for an absent target"};
mca::Counter signals{"rma_signals", "Messages sent for fence, post and complete"};
mca::Counter lock_updates{"rma_lock_updates",
                          "Atomics on window locks that went through the network"};

constinit Tally only_tally{};

namespace {

mca::Counter mapped{"rma_mapped", "One-sided operations done by loads and stores"};

/// Threads beyond these share, and may then lose a count.
constinit std::array<Tally, 64> tallies{};
constinit std::atomic<std::size_t> threads{0};

void collect() {
  static constinit std::atomic<std::uint64_t> collected{0};
  std::uint64_t total = only_tally.mapped.load(std::memory_order_relaxed);
  for (const Tally& each : tallies) total += each.mapped.load(std::memory_order_relaxed);
  mapped.add(total - collected.exchange(total));
}

const bool collecting = (mca::Counter::set_collector(collect), true);

}  // namespace

Tally& tally_of_thread() {
  constinit thread_local Tally* own = nullptr;
  if (own == nullptr) own = &tallies[threads++ % tallies.size()];
  return *own;
}

}  // namespace godwit::rma::counters
