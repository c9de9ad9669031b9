// osc godwit_ucx: the one-sided engine over UCX.
#include "godwit/mca/component.hpp"

#include "godwit/net/btl.hpp"
#include "godwit/rma/osc_component.hpp"
#include "transport.hpp"

extern "C" [[gnu::visibility("default")]] ompi_osc_base_component_t mca_osc_godwit_ucx_component;

namespace godwit::ucx {
namespace {

/// Just above osc godwit_rdma, as osc ucx is above osc rdma wherever it bids in earnest.
constexpr int priority = 102;

mca::Setting request_method = mca::Setting::choice(
    "request_method", {"flush", "atomic"},
    "How a put, and so its request, completes: by a non-blocking flush of the endpoint, or by a "
    "fence and an atomic");

RequestMethod chosen_method() { return static_cast<RequestMethod>(request_method.value()); }

int progress();

mca::Counter windows{"ucx_windows", "Windows that osc godwit_ucx has served"};
rma::OscComponent component{
    {"godwit_ucx", shm::Lane::ucx_commands, shm::Lane::ucx_signals, &windows, progress}};
bool asked_for = false;

int progress() { return component.progress(); }

int register_parameters() {
  return mca::register_component(mca_osc_godwit_ucx_component.osc_version,
                                 std::array{&request_method});
}

std::unique_ptr<net::Transport> start_ucx() {
  if (!asked_for && !may_have_preferred_device()) return nullptr;
  std::optional<Context> context = Context::create();
  if (!context || !(asked_for || context->has_preferred_device())) return nullptr;
  std::optional<Worker> worker = Worker::create(std::move(*context));
  if (!worker) return nullptr;
  return make_transport(std::move(*worker), chosen_method());
}

int open_component() {
  return mca::guarded([]() -> int {
    // Staying open rests on job-wide facts alone, since the ranks then vote on each window.
    asked_for = mca::named("osc", "godwit_ucx");
    const bool stands_in = mca::settings().enable.on() && mca::job_size() > mca::ranks_on_node() &&
                           stock_component_is_loaded();
    if (!asked_for && !stands_in) return OPAL_ERR_NOT_AVAILABLE;
    if (mca::admit(mca_osc_godwit_ucx_component.osc_version)) {
      std::unique_ptr<net::Transport> transport = net::job_needs_network() ? start_ucx() : nullptr;
      const bool fences = transport != nullptr && chosen_method() == RequestMethod::atomic;
      if (asked_for || transport != nullptr) component.start(std::move(transport));
      // UCX's fence may be a flush of every endpoint, which over tcp each peer has to answer.
      if (fences) component.progress_until_stopped();
    }
    return OPAL_SUCCESS;
  });
}

int query(ompi_win_t* /*win*/, void** /*base*/, size_t size, int /*unit*/,
          ompi_communicator_t* communicator, opal_info_t* info, int flavor) {
  if (!asked_for && !ompi_group_have_remote_peers(communicator->c_local_group)) return -1;
  return component.agree(*communicator, size, info, flavor) ? priority : -1;
}

using Common = rma::OscEntryPoints<component>;

}  // namespace
}  // namespace godwit::ucx

ompi_osc_base_component_t mca_osc_godwit_ucx_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, .mca_component_name = "godwit_ucx",
                    .mca_open_component = godwit::ucx::open_component,
                    .mca_register_component_params = godwit::ucx::register_parameters},
    .osc_init = godwit::ucx::Common::initialise,
    .osc_query = godwit::ucx::query,
    .osc_select = godwit::ucx::Common::select,
    .osc_finalize = godwit::ucx::Common::finalize,
};
