// mpool godwit: serves MPI_Alloc_mem from memory that the node's other ranks can map.
#include "godwit/mca/component.hpp"

#include "godwit/net/partition_board.hpp"
#include "godwit/shm/node.hpp"

extern "C" [[gnu::visibility("default")]] mca_mpool_base_component_t mca_mpool_godwit_component;

namespace godwit {
namespace {

/// On null, Open MPI takes ordinary memory instead.
void* allocate(mca_mpool_base_module_t* /*pool*/, size_t size, size_t alignment,
               uint32_t /*flags*/) {
  void* memory = nullptr;
  mca::guarded([&] {
    memory = shm::heap().allocate(size, alignment);
    return OPAL_SUCCESS;
  });
  return memory;
}

void release(mca_mpool_base_module_t* /*pool*/, void* memory) {
  mca::guarded([&] { return shm::heap().free(memory) ? OPAL_SUCCESS : OPAL_ERR_NOT_FOUND; });
}

mca_mpool_base_module_t pool = {
    .mpool_component = &mca_mpool_godwit_component,
    .mpool_alloc = allocate,
    .mpool_free = release,
    .flags = MCA_MPOOL_FLAGS_MPI_ALLOC_MEM,
};

int register_parameters() {
  return mca::register_component(mca_mpool_godwit_component.mpool_version);
}

/// Open MPI opens this framework before the others, so what must happen early happens here.
int open_component() {
  return mca::guarded([]() -> int {
    mca::lift_openib_exclusion();
    const bool wanted = mca::any_component_wanted() && mca::reason_to_decline().empty();
    if (!wanted || !shm::open_node()) return OPAL_ERR_NOT_AVAILABLE;
    net::open_local_partition_board();
    return OPAL_SUCCESS;
  });
}

int query(const char* hints, int* priority, mca_mpool_base_module_t** module) {
  if (hints != nullptr) return OPAL_ERR_NOT_AVAILABLE;  // They ask for some other pool.
  *priority = mca_mpool_base_default_priority + 1;
  *module = &pool;
  return OPAL_SUCCESS;
}

}  // namespace
}  // namespace godwit

mca_mpool_base_component_t mca_mpool_godwit_component = {
    .mpool_version = {MCA_MPOOL_BASE_VERSION_3_1_0, .mca_component_name = "godwit",
                      .mca_open_component = godwit::open_component,
                      .mca_register_component_params = godwit::register_parameters},
    .mpool_query = godwit::query,
};
