// The btl_openib_* parameters, under the names that Open MPI 4.1 gave them, and the counters.
#pragma once

#include <vector>

#include "godwit/mca/counter.hpp"
#include "godwit/mca/setting.hpp"

namespace godwit::openib {

struct Parameters {
  using Setting = mca::Setting;
  static constexpr std::uint64_t gibibyte = 1U << 30;

  Setting receive_queues = Setting::words(
      "receive_queues", "S,256,1024:S,4096,512:S,12288,256:S,65536,64",
      "Receive queues from small to large, separated by colons. Each is TYPE,size,buffers and "
      "optional fields, where TYPE is P (per peer), S (shared) or X (XRC)");
  Setting if_include =
      Setting::words("if_include", "", "Devices and ports to choose from, as in mlx5_0,mlx5_1:2");
  Setting if_exclude = Setting::words("if_exclude", "", "Devices and ports not to use");
  Setting warn_nonexistent_if = Setting::flag(
      "warn_nonexistent_if", true, "Warn when if_include or if_exclude names a missing port");
  Setting allow_ib = Setting::flag("allow_ib", true, "Use InfiniBand ports as well as RoCE ones");
  Setting allow_different_subnets = Setting::flag(
      "allow_different_subnets", false, "Treat InfiniBand ports of other subnets as reachable");
  Setting gid_index = Setting::words(
      "gid_index", "", "Entry of the port's GID table. By default RoCE v2 over IPv4 is preferred");
  Setting pkey = Setting::number("pkey", "0", 0, 0xffff, "Partition key; 0 takes the port's first");
  Setting mtu = Setting::words(
      "mtu", "", "Largest packet: 256 to 4096 bytes, or their codes 1 to 5. By default the port's");

  Setting cpc_include = Setting::words(
      "cpc_include", "", "Connection methods, of udcm and rdmacm. The first that can work is used");
  Setting cpc_exclude = Setting::words("cpc_exclude", "", "Connection methods not to use");
  Setting udcm_timeout = Setting::number("connect_udcm_timeout", "500000", 1000, 60'000'000,
                                         "Most microseconds between two connection requests");
  Setting udcm_max_retry = Setting::number("connect_udcm_max_retry", "60", 0, 1'000'000,
                                           "How often udcm repeats an unanswered request");
  Setting rdmacm_resolve_timeout =
      Setting::number("connect_rdmacm_resolve_timeout", "30000", 1, 3'600'000,
                      "Milliseconds that rdmacm may take to resolve an address or a route");
  Setting rdmacm_retry_count = Setting::number("connect_rdmacm_retry_count", "20", 0, 1'000'000,
                                               "How often rdmacm repeats a failed connection");

  Setting ib_timeout = Setting::number(
      "ib_timeout", "20", 0, 31, "A packet is sent again after 4.096 us times 2 to this power");
  Setting ib_retry_count =
      Setting::number("ib_retry_count", "7", 0, 7, "How often an unanswered packet is sent again");
  Setting ib_rnr_retry =
      Setting::number("ib_rnr_retry", "7", 0, 7,
                      "How often a message that found no buffer is sent again; 7 is for ever");
  Setting ib_min_rnr_timer = Setting::number(
      "ib_min_rnr_timer", "8", 0, 31, "InfiniBand's code for the pause before that; 8 is 0.16 ms");
  Setting ib_service_level = Setting::number("ib_service_level", "0", 0, 15, "Service level");
  Setting ib_qp_ous_rd_atom = Setting::number("ib_qp_ous_rd_atom", "16", 1, 255,
                                              "Most reads and atomics in flight on one QP");
  Setting max_inline_data =
      Setting::words("max_inline_data", "-1",
                     "Most bytes that travel inside a work request; -1 probes the device");
  Setting cq_size = Setting::number("cq_size", "2048", 1, 1U << 22,
                                    "Completion queue entries beyond those for receive buffers");
  Setting want_fork_support = Setting::words(
      "want_fork_support", "0", "Call ibv_fork_init, which kernels before 5.12 need for fork");
  Setting backlog_limit = Setting::number(
      "backlog_limit", "256m", 0, UINT64_MAX,
      "Most bytes of messages put aside while the program is outside MPI; then senders wait");

  Setting eager_limit = Setting::number("eager_limit", "12288", 256, gibibyte,
                                        "Largest message sent without waiting for its receiver");
  Setting rndv_eager_limit = Setting::number("rndv_eager_limit", "12288", 0, gibibyte,
                                             "Bytes sent with the announcement of a larger one");
  Setting max_send_size =
      Setting::number("max_send_size", "65536", 256, gibibyte, "Largest fragment that is copied");
  Setting put_limit = Setting::number("put_limit", "1g", 8, gibibyte, "Largest single RDMA write");
  Setting get_limit = Setting::number("get_limit", "1g", 8, gibibyte, "Largest single RDMA read");
  Setting flags = Setting::words("flags", "",
                                 "Operations to offer, of send, put, get and fetching-atomics, or "
                                 "their bit mask. By default all that the device has");
  Setting exclusivity = Setting::number("exclusivity", "1024", 0, UINT32_MAX,
                                        "Rank among the BTLs: above tcp and below sm");

  /// Old names that are accepted in silence, since what they tuned is gone.
  std::vector<Setting> retired;

  Parameters();
  [[nodiscard]] std::vector<Setting*> all();
};

[[nodiscard]] Parameters& parameters();

/// A setting where empty or negative means "choose for me". Throws BadSetting.
[[nodiscard]] std::optional<std::uint32_t> optional_number(const mca::Setting& setting,
                                                           std::uint32_t most);

namespace counters {
// Under the engine's lock.
extern mca::Counter sends, receives, puts, gets, atomics, doorbells, set_aside;
// Under their own owners' locks.
extern mca::Counter queue_pairs, registrations, buffer_bytes;
}  // namespace counters

}  // namespace godwit::openib
