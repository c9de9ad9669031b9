// osc godwit_rdma: the one-sided engine over shared memory and any BTL.
#include "godwit/mca/component.hpp"

#include "godwit/net/btl.hpp"
#include "godwit/rma/osc_component.hpp"

extern "C" [[gnu::visibility("default")]] ompi_osc_base_component_t mca_osc_godwit_rdma_component;

namespace godwit {
namespace {

/// Just above osc sm, the highest of the stock components.
constexpr int priority = 101;

int progress();

mca::Counter windows{"rdma_windows", "Windows that osc godwit_rdma has served"};
rma::OscComponent component{
    {"godwit_rdma", shm::Lane::btl_commands, shm::Lane::btl_signals, &windows, progress}};

int progress() { return component.progress(); }

int register_parameters() {
  return mca::register_component(mca_osc_godwit_rdma_component.osc_version);
}

int open_component() {
  return mca::guarded([]() -> int {
    if (!mca::settings().enable.on() && !mca::named("osc", "godwit_rdma"))
      return OPAL_ERR_NOT_AVAILABLE;
    // A rank that steps aside stays open, to tell the others so for each window.
    if (!mca::admit(mca_osc_godwit_rdma_component.osc_version)) return OPAL_SUCCESS;
    const bool network = net::job_needs_network() && net::start_btls();
    component.start(network ? net::make_btl_transport(net::BtlUser::one_sided) : nullptr);
    return OPAL_SUCCESS;
  });
}

int query(ompi_win_t* /*win*/, void** /*base*/, size_t size, int /*unit*/,
          ompi_communicator_t* communicator, opal_info_t* info, int flavor) {
  return component.agree(*communicator, size, info, flavor) ? priority : -1;
}

using Common = rma::OscEntryPoints<component>;

}  // namespace
}  // namespace godwit

ompi_osc_base_component_t mca_osc_godwit_rdma_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, .mca_component_name = "godwit_rdma",
                    .mca_open_component = godwit::open_component,
                    .mca_register_component_params = godwit::register_parameters},
    .osc_init = godwit::Common::initialise,
    .osc_query = godwit::query,
    .osc_select = godwit::Common::select,
    .osc_finalize = godwit::Common::finalize,
};
