// btl openib: InfiniBand and RoCE through verbs.
#include "godwit/mca/component.hpp"

#include <cstdlib>

#include "failure.hpp"
#include "godwit/mca/message.hpp"
#include "module.hpp"
#include "parameters.hpp"
#include "transport.hpp"

extern "C" [[gnu::visibility("default")]] mca_btl_base_component_t mca_btl_openib_component;

namespace godwit::openib {
namespace {

int register_parameters() {
  return mca::guarded([] {
    return mca::register_component(mca_btl_openib_component.btl_version, parameters().all());
  });
}

int open_component() {
  return mca::guarded([] {
    return mca::admit(mca_btl_openib_component.btl_version) ? OPAL_SUCCESS : OPAL_ERR_NOT_AVAILABLE;
  });
}

int close_component() {
  return mca::guarded([] {
    close_module();
    return OPAL_SUCCESS;
  });
}

void prepare_for_fork() {
  // The old parameter had three values: 0 for no, above for required, below for if possible.
  const std::string& wanted = parameters().want_fork_support.typed();
  if (wanted.empty() || mca::parse_flag(wanted) == false) return;
  if (const int error = ibv_fork_init(); error != 0 && !wanted.starts_with('-')) {
    throw Failure{text("btl_openib_want_fork_support is set, but ibv_fork_init failed: ",
                       describe_errno(error))};
  }
}

mca_btl_base_module_t* start_module() noexcept {
  try {
    prepare_for_fork();
    std::optional<Port> port = choose_port();
    return port ? &open_module(std::move(*port), mca_btl_openib_component) : nullptr;
  } catch (const BadSetting& mistake) {
    mca::fatal(mistake.what());
  } catch (const std::exception& failure) {
    mca::warn(text("btl openib steps aside: ", failure.what()));
    return nullptr;
  }
}

mca_btl_base_module_t** initialise(int* count, bool /*progress_threads*/, bool /*mpi_threads*/) {
  // Open MPI frees the list.
  auto** modules = static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(void*)));
  *count = 0;
  if (modules != nullptr) modules[0] = start_module();
  if (modules == nullptr || modules[0] == nullptr) {
    std::free(modules);
    Transport::publish_absence();
    return nullptr;
  }
  *count = 1;
  return modules;
}

}  // namespace
}  // namespace godwit::openib

mca_btl_base_component_t mca_btl_openib_component = {
    .btl_version = {MCA_BTL_BASE_VERSION_3_3_0, .mca_component_name = "openib",
                    .mca_open_component = godwit::openib::open_component,
                    .mca_close_component = godwit::openib::close_component,
                    .mca_register_component_params = godwit::openib::register_parameters},
    .btl_init = godwit::openib::initialise,
    .btl_progress = godwit::openib::progress_module,
};
