// osc chaos, for tests only: the one-sided engine over BTLs that are made to misbehave.
#include "chaos.hpp"
#include "godwit/mca/component.hpp"
#include "godwit/net/btl.hpp"
#include "godwit/rma/osc_component.hpp"

extern "C" [[gnu::visibility("default")]] ompi_osc_base_component_t mca_osc_chaos_component;

namespace godwit::test {
namespace {

int progress();

mca::Setting seed = mca::Setting::number("seed", "1", 0, UINT32_MAX, "Chooses delays and orders");
mca::Counter windows{"chaos_windows", "Windows that osc chaos has served"};
// It runs only in place of osc godwit_rdma, so it can use that one's lanes and tag.
rma::OscComponent component{
    {"chaos", shm::Lane::btl_commands, shm::Lane::btl_signals, &windows, progress}};

int progress() { return component.progress(); }

int register_parameters() {
  return mca::register_component(mca_osc_chaos_component.osc_version, std::array{&seed});
}

int open_component() {
  if (mca::selection("osc") != "chaos" || !net::start_btls()) return OPAL_ERR_NOT_AVAILABLE;
  const auto rank = static_cast<unsigned>(mca::self());
  component.start(std::make_unique<Chaos>(net::make_btl_transport(net::BtlUser::one_sided),
                                          1000 * seed.value() + rank));
  return OPAL_SUCCESS;
}

int query(ompi_win_t*, void**, size_t size, int, ompi_communicator_t* communicator,
          opal_info_t* info, int flavor) {
  return component.agree(*communicator, size, info, flavor) ? 1 : -1;
}

using Common = rma::OscEntryPoints<component>;

}  // namespace
}  // namespace godwit::test

ompi_osc_base_component_t mca_osc_chaos_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, .mca_component_name = "chaos",
                    .mca_open_component = godwit::test::open_component,
                    .mca_register_component_params = godwit::test::register_parameters},
    .osc_init = godwit::test::Common::initialise,
    .osc_query = godwit::test::query,
    .osc_select = godwit::test::Common::select,
    .osc_finalize = godwit::test::Common::finalize,
};
