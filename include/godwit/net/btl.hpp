// Open MPI's BTLs as a transport.
#pragma once

#include "godwit/net/transport.hpp"

namespace godwit::net {

/// Each has an active-message tag of its own.
enum class BtlUser : std::uint8_t { point_to_point, one_sided, partitioned };

/// A flag of btl_register_mem that btl openib adds. Open MPI's own BTLs mask it out.
inline constexpr std::uint32_t register_uncached = 1U << 30;

/// Whether some rank of this job is out of shared memory's reach.
[[nodiscard]] bool job_needs_network();

/// Starts the BTLs if no pml has. Their addresses must be in time for the exchange, so call it
/// from a component's open function or from pmlm_init. Returns false if there is no BTL.
bool start_btls();

/// Uses the BTLs that run, whoever started them and whichever pml is selected later. It can
/// register memory at once. Null if none runs.
[[nodiscard]] std::unique_ptr<Transport> make_btl_transport(BtlUser user);

}  // namespace godwit::net
