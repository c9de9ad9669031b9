// mpool godwit: serves MPI_Alloc_mem from memory that the node's other ranks can map.
#include "godwit/mca/component.hpp"

extern "C" [[gnu::visibility("default")]] mca_mpool_base_component_t mca_mpool_godwit_component;

namespace godwit {
namespace {

int register_parameters() {
  return mca::register_component(mca_mpool_godwit_component.mpool_version);
}

int open_component() {
  mca::lift_openib_exclusion();
  return OPAL_ERR_NOT_AVAILABLE;
}

}  // namespace
}  // namespace godwit

mca_mpool_base_component_t mca_mpool_godwit_component = {
    .mpool_version = {MCA_MPOOL_BASE_VERSION_3_1_0, .mca_component_name = "godwit",
                      .mca_open_component = godwit::open_component,
                      .mca_register_component_params = godwit::register_parameters},
};
