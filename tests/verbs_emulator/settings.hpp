// What VERBS_EMULATOR chooses: the kind of adapter, its timing, and the failures to inject.
#pragma once

#include <cstdint>
#include <string_view>

namespace emulator {

/// A failure of the N-th call of some kind; written N+, of every later one too.
struct Fault {
  std::uint64_t at = 0, calls = 0;
  bool lasts = false;
  /// Counts a call, and says whether it is to fail.
  bool strikes();
};

/// docs/verbs-testing.md describes each.
struct Settings {
  std::uint64_t devices = 1, roce = 0, port_down = 0, xrc = 1, atomics = 1, atomics_mix = 0;
  std::uint64_t max_inline = 256, max_sge = 4, max_cqe = (1 << 22) - 1, max_qp = 1 << 14;
  std::uint64_t max_qp_wr = 1 << 15, max_srq_wr = 1 << 15, max_message = 1 << 30;
  std::uint64_t max_registered = UINT64_MAX;
  std::uint64_t delay_us = 0, connect_delay_us = 0, short_polls = 0, lose_datagrams = 0;
  std::uint64_t patience_ms = 1000, seed = 1, verbose = 0, report = 0;

  Fault fail_open_device, fail_alloc_pd, fail_reg_mr, fail_create_cq, fail_create_srq;
  Fault fail_create_qp, fail_create_ah, fail_modify_qp, fail_open_xrcd, xrcd_race, vanish_target;
  Fault full_send_queue, empty_srq, short_receive, stale_lkey, stale_rkey, misaligned_atomic;
  Fault wrong_srqn, silence, death, cq_overrun, qp_fatal, port_error, device_fatal;
  Fault drop_datagram, repeat_datagram;
  Fault cm_address_error, cm_route_error, cm_reject, cm_unreachable, cm_disconnect;
};

/// Reads NAME=NUMBER,... and ends the process at anything else.
Settings parse_settings(std::string_view text);

}  // namespace emulator
