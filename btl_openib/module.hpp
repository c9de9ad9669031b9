// The BTL module: Open MPI's calls, translated for the engine.
#pragma once

#include "godwit/mca/ompi.hpp"
#include "port.hpp"

namespace godwit::openib {

/// Brings the process's one module up on `port` and publishes its address. Throws a Failure.
[[nodiscard]] mca_btl_base_module_t& open_module(Port port, mca_btl_base_component_t& component);
/// Does nothing if no module is open.
void close_module();
int progress_module();

}  // namespace godwit::openib
