#include "port.hpp"

#include <hwloc.h>
#include <hwloc/openfabrics-verbs.h>

#include <algorithm>
#include <array>
#include <bit>

#include "failure.hpp"
#include "godwit/mca/component.hpp"
#include "godwit/mca/message.hpp"
#include "parameters.hpp"

extern "C" {
#include <opal/mca/hwloc/base/base.h>
}

namespace godwit::openib {
namespace {

std::vector<Port> all_ports() {
  std::vector<Port> ports;
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    // iWARP has neither immediate data nor datagrams.
    if (device->transport_type != IBV_TRANSPORT_IB) continue;
    Context context{ibv_open_device(device)};
    Port port{.device_name = ibv_get_device_name(device)};
    if (!context || ibv_query_device(context.get(), &port.limits) != 0) continue;
    port.context = std::move(context);
    for (int number = 1; number <= port.limits.phys_port_cnt; ++number) {
      port.number = static_cast<std::uint8_t>(number);
      if (ibv_query_port(port.context.get(), port.number, &port.state) == 0) ports.push_back(port);
    }
  }
  return ports;
}

bool is_named(const Port& port, std::string_view name) {
  return name == port.device_name || name == port.name();
}

bool is_listed(const Port& port, const mca::Setting& list) {
  return std::ranges::any_of(mca::split(list.typed(), ','),
                             [&](auto name) { return is_named(port, name); });
}

std::string names_of(const std::vector<Port>& ports) {
  std::string names;
  for (const Port& port : ports) names += text(names.empty() ? "" : ", ", port.name());
  return names;
}

void report_missing(const std::vector<Port>& ports, const mca::Setting& list) {
  if (!parameters().warn_nonexistent_if.on()) return;
  for (const std::string_view name : mca::split(list.typed(), ',')) {
    if (std::ranges::none_of(ports, [&](const Port& port) { return is_named(port, name); })) {
      mca::warn_once(text("btl_openib_", list.name(), " names ", name,
                          ", but this node's ports are ", names_of(ports)));
    }
  }
}

std::vector<Port> allowed_ports() {
  std::vector<Port> ports = all_ports();
  if (ports.empty()) return ports;
  const mca::Setting& include = parameters().if_include;
  const mca::Setting& exclude = parameters().if_exclude;
  if (!include.typed().empty() && !exclude.typed().empty()) {
    throw BadSetting{"btl_openib_if_include and btl_openib_if_exclude are both set; keep only one"};
  }
  report_missing(ports, include);
  report_missing(ports, exclude);
  std::erase_if(ports, [&](const Port& port) {
    return is_listed(port, exclude) || (!include.typed().empty() && !is_listed(port, include)) ||
           (!is_ethernet(port.state) && !parameters().allow_ib.on());
  });
  const std::string names = names_of(ports);
  std::erase_if(ports, [](const Port& port) { return port.state.state != IBV_PORT_ACTIVE; });
  if (ports.empty() && !names.empty() && mca::named("btl", "openib")) {
    mca::warn_once(text("btl openib steps aside: no port is active (", names,
                        "). Check the cable and the subnet manager"));
  }
  return ports;
}

/// Ports with the same value can be expected to reach each other.
std::uint64_t fabric_of(const Port& port) {
  ibv_gid gid{};
  if (!is_ethernet(port.state)) ibv_query_gid(port.context.get(), port.number, 0, &gid);
  return gid.global.subnet_prefix;
}

/// How many of the cores that this process may run on are local to the port's device.
int closeness(const Port& port) {
  using Cores = Handle<hwloc_bitmap_s, hwloc_bitmap_free>;
  const Cores mine{hwloc_bitmap_alloc()};
  const Cores local{hwloc_bitmap_alloc()};
  if (!mine || !local || opal_hwloc_base_get_topology() != OPAL_SUCCESS ||
      hwloc_get_cpubind(opal_hwloc_topology, mine.get(), HWLOC_CPUBIND_THREAD) != 0 ||
      hwloc_ibv_get_device_cpuset(opal_hwloc_topology, port.context->device, local.get()) != 0) {
    return 0;
  }
  hwloc_bitmap_and(local.get(), local.get(), mine.get());
  return hwloc_bitmap_weight(local.get());
}

}  // namespace

std::string Port::name() const { return text(device_name, ":", number); }

std::uint32_t Port::megabits_per_second() const {
  // Both fields have one bit set, whose position is the index here.
  constexpr std::array<std::uint32_t, 5> lanes{1, 4, 8, 12, 2};
  constexpr std::array<std::uint32_t, 8> lane_rates{2000,  4000,  8000,  10000,
                                                    14000, 25000, 50000, 100000};
  const auto at = [](const auto& table, std::uint8_t bit) {
    return table[std::min<std::size_t>(std::countr_zero(bit), table.size() - 1)];
  };
  return at(lanes, state.active_width) * at(lane_rates, state.active_speed);
}

std::optional<Port> choose_port() {
  std::vector<Port> ports = allowed_ports();
  if (ports.empty()) return {};
  // All ranks must end up on one fabric, so that is settled before distance has a say.
  const Port fastest = *std::ranges::max_element(ports, {}, [](const Port& port) {
    return std::pair{port.megabits_per_second(), !is_ethernet(port.state)};
  });
  std::erase_if(ports, [&](const Port& port) {
    return fabric_of(port) != fabric_of(fastest) ||
           port.megabits_per_second() < fastest.megabits_per_second();
  });
  return *std::ranges::max_element(ports, {}, closeness);
}

}  // namespace godwit::openib
