// godwit-verbs-probe: prints the node's verbs devices as JSON. It is a program of its own so that
// the godwit command does not need libibverbs.
#include <iostream>
#include <nlohmann/json.hpp>

#include "verbs.hpp"

namespace godwit::openib {
namespace {

using Json = nlohmann::ordered_json;

const char* atomics_of(const ibv_device_attr& device) {
  switch (device.atomic_cap) {
    case IBV_ATOMIC_HCA: return "hca";
    case IBV_ATOMIC_GLOB: return "global";
    default: return "none";
  }
}

const char* state_of(const ibv_port_attr& port) {
  switch (port.state) {
    case IBV_PORT_ACTIVE: return "active";
    case IBV_PORT_ACTIVE_DEFER: return "deferred";
    case IBV_PORT_ARMED: return "armed";
    case IBV_PORT_INIT: return "initializing";
    default: return "down";
  }
}

Json ports_of(ibv_context* context, int count) {
  Json ports = Json::array();
  for (int number = 1; number <= count; ++number) {
    ibv_port_attr port{};
    if (ibv_query_port(context, number, &port) != 0) continue;
    ports.push_back({{"number", number},
                     {"state", state_of(port)},
                     {"link_layer", is_ethernet(port) ? "ethernet" : "infiniband"}});
  }
  return ports;
}

Json survey() {
  Json devices = Json::array();
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    const Context context{ibv_open_device(device)};
    ibv_device_attr limits{};
    if (!context || ibv_query_device(context.get(), &limits) != 0) continue;
    devices.push_back({{"name", ibv_get_device_name(device)},
                       {"xrc", has_xrc(limits)},
                       {"atomics", atomics_of(limits)},
                       {"ports", ports_of(context.get(), limits.phys_port_cnt)}});
  }
  return {{"devices", devices}};
}

}  // namespace
}  // namespace godwit::openib

int main() {
  try {
    std::cout << godwit::openib::survey().dump(2) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "godwit-verbs-probe: " << error.what() << '\n';
    return 1;
  }
}
