// The two transports as the component sees them, and what they share.
#pragma once

#include <array>
#include <span>

#include "godwit/mca/counter.hpp"
#include "godwit/mca/ompi.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit::pml {

struct Settings {
  mca::Setting shm_eager_limit = mca::Setting::number(
      "shm_eager_limit", "32k", 0, 1U << 30,
      "Largest message that goes to a rank of the same node before its receive is posted");
  mca::Setting network_eager_limit = mca::Setting::number(
      "network_eager_limit", "256k", 0, 1U << 30,
      "Largest message that crosses a network without RDMA before its receive is posted");
  mca::Setting rdma_eager_limit = mca::Setting::number(
      "rdma_eager_limit", "64k", 0, 1U << 30,
      "Largest message that crosses an RDMA network before its receive is posted");
  mca::Setting unexpected_limit =
      mca::Setting::number("unexpected_limit", "16m", 0, UINT64_MAX,
                           "Bytes of messages without a receive that a rank stores before it asks "
                           "their senders to stop");

  [[nodiscard]] std::array<mca::Setting*, 4> all() {
    return {&shm_eager_limit, &network_eager_limit, &rdma_eager_limit, &unexpected_limit};
  }
};
extern Settings settings;

struct Counters {
  mca::Counter messages{"p2p_messages", "Point-to-point messages sent"};
  mca::Counter shm{"p2p_shm", "Messages sent through shared memory"};
  mca::Counter btl{"p2p_btl", "Messages sent through a BTL"};
  mca::Counter rdma{"p2p_rdma", "Large messages that this rank offered or fetched by RDMA"};
  mca::Counter mtl{"p2p_mtl", "Messages sent through an MTL"};
  mca::Counter spilled{"p2p_spilled",
                       "Messages that their sender stored because their receiver was full"};
};
extern Counters counters;

/// What is left for a transport to do once it has filled the module's other entries.
struct Lifecycle {
  int (*add_procs)(std::span<ompi_proc_t*> processes);
  int (*finalize)();
};

/// Godwit's own matching, over shared memory and BTLs.
[[nodiscard]] Lifecycle serve_natively(mca_pml_base_module_t& module);
/// The matching of the MTL that has been selected.
[[nodiscard]] Lifecycle serve_by_mtl(mca_pml_base_module_t& module);

}  // namespace godwit::pml
