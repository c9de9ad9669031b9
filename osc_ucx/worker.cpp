#include "worker.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "godwit/mca/component.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::ucx {
namespace {

/// A function of Open MPI's UCX support, which a build without UCX lacks.
template <class Function>
Function* open_mpi_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

/// Makes UCX learn of released memory from Open MPI's hooks, as the stock components do. Two sets
/// of hooks on munmap would undo each other, and leave one registration cache stale.
void share_memory_hooks() {
  auto* declare = open_mpi_function<void(const void*)>("opal_common_ucx_mca_var_register");
  auto* join = open_mpi_function<void()>("opal_common_ucx_mca_register");
  if (declare == nullptr || join == nullptr) return;
  declare(nullptr);
  join();
}

void end_context(ucp_context_h context) {
  if (context != nullptr) ucp_cleanup(context);
  if (auto* leave = open_mpi_function<void()>("opal_common_ucx_mca_deregister")) leave();
}

bool started(ucs_status_t status) {
  if (status == UCS_OK) return true;
  mca::warn_once(text("osc godwit_ucx steps aside: UCX does not start (", ucs_status_string(status),
                      "). Check UCX_TLS and UCX_NET_DEVICES against ucx_info -d"));
  return false;
}

class Mapping final : public Registration {
 public:
  explicit Mapping(ucp_context_h context) : context_{context} {}
  ~Mapping() override {
    if (packed_ != nullptr) ucp_rkey_buffer_release(packed_);
    if (memory_ != nullptr) ucp_mem_unmap(context_, memory_);
  }

  [[nodiscard]] bool map(void* start, std::size_t bytes) {
    const ucp_mem_map_params_t request{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                     UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                     UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                       .address = start,
                                       .length = bytes,
                                       .memory_type = UCS_MEMORY_TYPE_HOST};
    return ucp_mem_map(context_, &request, &memory_) == UCS_OK &&
           ucp_rkey_pack(context_, memory_, &packed_, &size_) == UCS_OK && size_ <= largest_key;
  }
  [[nodiscard]] net::Bytes key() const override {
    return {static_cast<const std::byte*>(packed_), size_};
  }

 private:
  ucp_context_h context_;
  ucp_mem_h memory_ = nullptr;
  void* packed_ = nullptr;
  std::size_t size_ = 0;
};

/// The transports that carry the worker's atomics. UCX tells this only in print.
std::string atomic_transports(ucp_worker_h worker) {
  char* printed = nullptr;
  std::size_t size = 0;
  FILE* stream = open_memstream(&printed, &size);
  if (stream == nullptr) throw std::bad_alloc{};
  ucp_worker_print_info(worker, stream);
  std::fclose(stream);
  const std::string report{printed, size};
  std::free(printed);
  const std::size_t start = report.find("atomics:");
  return start == std::string::npos ? "" : report.substr(start, report.find('\n', start) - start);
}

}  // namespace

void require(ucs_status_t status, const char* action) {
  if (status != UCS_OK) mca::fatal(text("UCX cannot ", action, ": ", ucs_status_string(status)));
}

bool stock_component_is_loaded() {
  bool loaded = false;
  mca_base_component_list_item_t* item = nullptr;
  OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                    mca_base_component_list_item_t) {
    loaded |= std::string_view{item->cli_component->mca_component_name} == "ucx";
  }
  return loaded;
}

bool may_have_preferred_device() {
  const int index = mca_base_var_find("opal", "opal_common", "ucx", "devices");
  const char** devices = nullptr;
  if (mca_base_var_get_value(index, &devices, nullptr, nullptr) != OPAL_SUCCESS) {
    return false;
  }
  // Open MPI prefers UCX for the drivers of certain verbs devices, unless it is told "any".
  std::error_code absent;
  return std::string_view{*devices} == "any" ||
         (!std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent);
}

void Context::End::operator()(ucp_context_h context) const { end_context(context); }

std::optional<Context> Context::create() {
  share_memory_hooks();
  const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES |
                                          UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                                          UCP_PARAM_FIELD_ESTIMATED_NUM_PPN | UCP_PARAM_FIELD_NAME,
                            .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64,
                            .estimated_num_eps = mca::job_size(),
                            .estimated_num_ppn = mca::ranks_on_node(),
                            .name = "godwit"};
  ucp_config_t* config = nullptr;
  ucp_context_h context = nullptr;
  ucs_status_t status = ucp_config_read("MPI", nullptr, &config);
  if (status == UCS_OK) {
    status = ucp_init(&wanted, config, &context);
    ucp_config_release(config);
  }
  if (started(status)) return Context{context};
  end_context(nullptr);
  return {};
}

bool Context::has_preferred_device() const {
  constexpr int transport_and_device = 2;
  auto* support_level = open_mpi_function<int(ucp_context_h)>("opal_common_ucx_support_level");
  return support_level != nullptr && support_level(get()) == transport_and_device;
}

std::unique_ptr<Registration> Context::expose(void* memory, std::size_t bytes) const {
  auto mapping = std::make_unique<Mapping>(get());
  if (bytes != 0 && !mapping->map(memory, bytes)) return nullptr;
  return mapping;
}

std::optional<Worker> Worker::create(Context context) {
  const ucp_worker_params_t wanted{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  if (!started(ucp_worker_create(context.get(), &wanted, &worker))) return {};
  return Worker{std::move(context), worker};
}

std::vector<std::byte> Worker::address() const {
  ucp_worker_attr_t attributes{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
  require(ucp_worker_query(get(), &attributes), "tell its address");
  const auto* first = reinterpret_cast<const std::byte*>(attributes.address);
  std::vector<std::byte> copy(first, first + attributes.address_length);
  ucp_worker_release_address(get(), attributes.address);
  return copy;
}

net::Abilities Worker::abilities() const {
  // Where no adapter does the atomics, the target's processor does, and only while it polls.
  const std::string carriers = atomic_transports(get());
  const auto has = [&](const char* name) { return carriers.find(name) != std::string::npos; };
  const bool verbs = has(":rc_") || has(":dc_");
  return {.rdma = true, .offloaded = verbs, .atomics_mix = !verbs && !has(":ugni")};
}

}  // namespace godwit::ucx
