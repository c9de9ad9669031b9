#include "capabilities.hpp"

#include <algorithm>

#include "failure.hpp"
#include "godwit/core/memory.hpp"
#include "godwit/mca/message.hpp"
#include "parameters.hpp"
#include "registration_cache.hpp"

namespace godwit::openib {
namespace {

/// A default shrinks to fit the queues; what the user typed must fit.
std::size_t fitted(const mca::Setting& setting, std::size_t largest) {
  if (setting.value() > largest && !setting.is_default()) {
    throw BadSetting{text("btl_openib_", setting.name(), " is ", setting.value(),
                          ", but the field size of the last of btl_openib_receive_queues is ",
                          largest, "; lower the one or raise the other")};
  }
  return std::min<std::size_t>(setting.value(), largest);
}

std::uint32_t flag_named(std::string_view typed) {
  const std::string name = mca::lower_case(typed);
  if (name == "send") return MCA_BTL_FLAGS_SEND;
  if (name == "put") return MCA_BTL_FLAGS_PUT;
  if (name == "get") return MCA_BTL_FLAGS_GET;
  if (name == "fetching-atomics") return MCA_BTL_FLAGS_ATOMIC_FOPS;
  // Open MPI 4.1 printed these among its default flags, so scripts repeat them.
  if (name == "need-ack" || name == "need-csum" || name == "hetero-rdma") return 0;
  if (const auto mask = mca::parse_number(name)) return static_cast<std::uint32_t>(*mask);
  throw BadSetting{text("btl_openib_flags names \"", typed,
                        "\"; choose from send, put, get and fetching-atomics")};
}

std::uint32_t operations(const Device& device) {
  const std::uint32_t able = MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_RDMA |
                             (device.has_atomics() ? MCA_BTL_FLAGS_ATOMIC_FOPS : 0);
  if (parameters().flags.typed().empty()) return able;
  std::uint32_t wanted = 0;
  for (const std::string_view name : mca::split(parameters().flags.typed(), ',')) {
    wanted |= flag_named(name);
  }
  return able & wanted;
}

}  // namespace

void advertise(const Queues& queues, mca_btl_base_module_t& module) {
  const Parameters& given = parameters();
  const Port& port = queues.device().port();
  module.btl_max_send_size = fitted(given.max_send_size, queues.specs().back().size);
  module.btl_eager_limit = fitted(given.eager_limit, queues.specs().back().size);
  module.btl_rndv_eager_limit = std::min(given.rndv_eager_limit.value(), module.btl_eager_limit);
  // ob1 pipelines only when registrations are not cached.
  module.btl_rdma_pipeline_send_length = MiB;
  module.btl_rdma_pipeline_frag_size = MiB;
  module.btl_min_rdma_pipeline_size = module.btl_eager_limit + MiB;
  module.btl_exclusivity = static_cast<std::uint32_t>(given.exclusivity.value());
  module.btl_latency = 4;
  module.btl_bandwidth = port.megabits_per_second();

  module.btl_flags =
      operations(queues.device()) | MCA_BTL_FLAGS_RDMA_FLUSH | MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
  if ((module.btl_flags & MCA_BTL_FLAGS_ATOMIC_FOPS) != 0) {
    module.btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;
    if (port.limits.atomic_cap == IBV_ATOMIC_GLOB) {
      module.btl_atomic_flags |= MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    }
  }
  module.btl_registration_handle_size = sizeof(Keys);
  module.btl_put_limit = std::min<std::size_t>(given.put_limit.value(), port.state.max_msg_sz);
  module.btl_get_limit = std::min<std::size_t>(given.get_limit.value(), port.state.max_msg_sz);
  module.btl_put_local_registration_threshold = queues.inline_limit();
}

}  // namespace godwit::openib
