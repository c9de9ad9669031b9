#include "settings.hpp"

#include <charconv>
#include <cstdlib>
#include <string>
#include <utility>

#include "process.hpp"

namespace emulator {
namespace {

constexpr std::pair<std::string_view, std::uint64_t Settings::*> kNumbers[] = {
    {"devices", &Settings::devices},         {"roce", &Settings::roce},
    {"port_down", &Settings::port_down},     {"xrc", &Settings::xrc},
    {"atomics", &Settings::atomics},         {"atomics_mix", &Settings::atomics_mix},
    {"max_inline", &Settings::max_inline},   {"max_sge", &Settings::max_sge},
    {"max_cqe", &Settings::max_cqe},         {"max_qp", &Settings::max_qp},
    {"max_qp_wr", &Settings::max_qp_wr},     {"max_srq_wr", &Settings::max_srq_wr},
    {"max_message", &Settings::max_message}, {"max_registered", &Settings::max_registered},
    {"delay_us", &Settings::delay_us},       {"connect_delay_us", &Settings::connect_delay_us},
    {"short_polls", &Settings::short_polls}, {"lose_datagrams", &Settings::lose_datagrams},
    {"patience_ms", &Settings::patience_ms}, {"seed", &Settings::seed},
    {"verbose", &Settings::verbose},         {"report", &Settings::report},
};

constexpr std::pair<std::string_view, Fault Settings::*> kFaults[] = {
    {"fail_open_device", &Settings::fail_open_device},
    {"fail_alloc_pd", &Settings::fail_alloc_pd},
    {"fail_reg_mr", &Settings::fail_reg_mr},
    {"fail_create_cq", &Settings::fail_create_cq},
    {"fail_create_srq", &Settings::fail_create_srq},
    {"fail_create_qp", &Settings::fail_create_qp},
    {"fail_create_ah", &Settings::fail_create_ah},
    {"fail_modify_qp", &Settings::fail_modify_qp},
    {"fail_open_xrcd", &Settings::fail_open_xrcd},
    {"xrcd_race", &Settings::xrcd_race},
    {"vanish_target", &Settings::vanish_target},
    {"full_send_queue", &Settings::full_send_queue},
    {"empty_srq", &Settings::empty_srq},
    {"short_receive", &Settings::short_receive},
    {"stale_lkey", &Settings::stale_lkey},
    {"stale_rkey", &Settings::stale_rkey},
    {"misaligned_atomic", &Settings::misaligned_atomic},
    {"wrong_srqn", &Settings::wrong_srqn},
    {"silence", &Settings::silence},
    {"death", &Settings::death},
    {"cq_overrun", &Settings::cq_overrun},
    {"qp_fatal", &Settings::qp_fatal},
    {"port_error", &Settings::port_error},
    {"device_fatal", &Settings::device_fatal},
    {"drop_datagram", &Settings::drop_datagram},
    {"repeat_datagram", &Settings::repeat_datagram},
    {"cm_address_error", &Settings::cm_address_error},
    {"cm_route_error", &Settings::cm_route_error},
    {"cm_reject", &Settings::cm_reject},
    {"cm_unreachable", &Settings::cm_unreachable},
    {"cm_disconnect", &Settings::cm_disconnect},
};

bool is_this_rank(std::uint64_t rank) {
  const char* own = std::getenv("PMIX_RANK");
  return own != nullptr && std::to_string(rank) == own;
}

// `applies` turns false after the rank=N of another rank.
bool apply(std::string_view item, Settings& settings, bool& applies) {
  const std::size_t equals = item.find('=');
  if (equals == std::string_view::npos) return false;
  const std::string_view name = item.substr(0, equals);
  const bool lasts = item.ends_with('+');
  const char* end = item.data() + item.size() - (lasts ? 1 : 0);
  std::uint64_t value = 0;
  const auto parsed = std::from_chars(item.data() + equals + 1, end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return false;

  for (const auto& [known, member] : kFaults) {
    if (known != name) continue;
    if (applies) settings.*member = {.at = value, .lasts = lasts};
    return true;
  }
  for (const auto& [known, member] : kNumbers) {
    if (known != name) continue;
    if (applies) settings.*member = value;
    return !lasts;
  }
  applies = is_this_rank(value);
  return name == "rank" && !lasts;
}

}  // namespace

bool Fault::strikes() {
  if (at == 0) return false;
  ++calls;
  if (calls < at || (calls > at && !lasts)) return false;
  ++local().counters.traffic.injected_failures;
  return true;
}

Settings parse_settings(std::string_view text) {
  Settings settings;
  bool applies = true;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(item.size() + (item.size() < text.size() ? 1 : 0));
    if (!item.empty() && !apply(item, settings, applies)) {
      die("VERBS_EMULATOR takes NAME=NUMBER,... with the names in docs/verbs-testing.md, not: ",
          std::string(item).c_str());
    }
  }
  if (settings.max_sge > kMaxSge) die("max_sge in VERBS_EMULATOR is at most 4");
  if (settings.devices > kMaxDevices) die("devices in VERBS_EMULATOR is at most 4");
  return settings;
}

}  // namespace emulator
