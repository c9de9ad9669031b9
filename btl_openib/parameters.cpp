#include "parameters.hpp"

#include "failure.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::openib {

Parameters::Parameters() {
  for (const char* name :
       {"use_eager_rdma", "max_eager_rdma", "eager_rdma_num", "eager_rdma_threshold",
        "use_message_coalescing", "use_async_event_thread", "free_list_num", "free_list_max",
        "free_list_inc", "device_param_files", "warn_no_device_params_found",
        "warn_default_gid_prefix", "rroce_enable", "max_btls", "btls_per_lid", "max_lmc",
        "ib_max_rdma_dst_ops", "memalign", "memalign_threshold"}) {
    retired.push_back(Setting::words(name, "", "Accepted for old job scripts; has no effect"));
  }
}

std::vector<mca::Setting*> Parameters::all() {
  std::vector<Setting*> settings{&receive_queues,
                                 &if_include,
                                 &if_exclude,
                                 &warn_nonexistent_if,
                                 &allow_ib,
                                 &allow_different_subnets,
                                 &gid_index,
                                 &pkey,
                                 &mtu,
                                 &cpc_include,
                                 &cpc_exclude,
                                 &udcm_timeout,
                                 &udcm_max_retry,
                                 &rdmacm_resolve_timeout,
                                 &rdmacm_retry_count,
                                 &ib_timeout,
                                 &ib_retry_count,
                                 &ib_rnr_retry,
                                 &ib_min_rnr_timer,
                                 &ib_service_level,
                                 &ib_qp_ous_rd_atom,
                                 &max_inline_data,
                                 &cq_size,
                                 &want_fork_support,
                                 &backlog_limit,
                                 &eager_limit,
                                 &rndv_eager_limit,
                                 &max_send_size,
                                 &put_limit,
                                 &get_limit,
                                 &flags,
                                 &exclusivity};
  for (Setting& setting : retired) settings.push_back(&setting);
  return settings;
}

Parameters& parameters() {
  // Never destroyed: MPI_Finalize may run from an exit handler.
  static auto* const all = new Parameters;
  return *all;
}

std::optional<std::uint32_t> optional_number(const mca::Setting& setting, std::uint32_t most) {
  if (setting.typed().empty() || setting.typed() == "-1") return {};
  const auto number = mca::parse_number(setting.typed());
  if (!number || *number > most) {
    throw BadSetting{text("btl_openib_", setting.name(), " is \"", setting.typed(),
                          "\"; make it a number from 0 to ", most, ", or leave it unset")};
  }
  return static_cast<std::uint32_t>(*number);
}

namespace counters {
mca::Counter sends{"openib_sends", "Messages sent over verbs"};
mca::Counter receives{"openib_receives", "Messages received over verbs"};
mca::Counter puts{"openib_puts", "RDMA writes"};
mca::Counter gets{"openib_gets", "RDMA reads"};
mca::Counter atomics{"openib_atomics", "Atomic operations done by an adapter"};
mca::Counter doorbells{"openib_doorbells", "Calls of ibv_post_send that carried data"};
mca::Counter set_aside{"openib_set_aside", "Messages taken in while the program was outside MPI"};
mca::Counter queue_pairs{"openib_queue_pairs", "RC and XRC queue pairs created for peers"};
mca::Counter registrations{"openib_registrations", "Misses of the registration cache"};
mca::Counter buffer_bytes{"openib_buffer_bytes", "Bytes pinned for send and receive buffers"};
}  // namespace counters

}  // namespace godwit::openib
