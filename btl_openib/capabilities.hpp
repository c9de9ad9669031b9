// What the module tells Open MPI that it can do.
#pragma once

#include "godwit/mca/ompi.hpp"
#include "queue_pair.hpp"

namespace godwit::openib {

/// Sets the module's limits and flags from the device and the parameters. Throws BadSetting.
void advertise(const Queues& queues, mca_btl_base_module_t& module);

}  // namespace godwit::openib
