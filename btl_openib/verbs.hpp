// Ownership of verbs objects, and the facts about a device that the probe reports too.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <span>

namespace godwit::openib {

template <auto destroy>
struct Destroyer {
  void operator()(auto* object) const { destroy(object); }
};

template <class Object, auto destroy>
using Handle = std::unique_ptr<Object, Destroyer<destroy>>;

using Context = Handle<ibv_context, ibv_close_device>;

/// The node's devices; empty where the kernel has no RDMA support.
class DeviceList {
 public:
  DeviceList() : list_{ibv_get_device_list(&count_)} {}
  [[nodiscard]] std::span<ibv_device* const> devices() const {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

 private:
  int count_ = 0;
  Handle<ibv_device*, ibv_free_device_list> list_;
};

[[nodiscard]] inline bool has_xrc(const ibv_device_attr& device) {
  return (device.device_cap_flags & IBV_DEVICE_XRC) != 0;
}

[[nodiscard]] inline bool is_ethernet(const ibv_port_attr& port) {
  return port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

}  // namespace godwit::openib
