// The chosen port with its protection domain, and the plain resources that are made from it.
#pragma once

#include <cerrno>
#include <functional>
#include <mutex>
#include <string_view>

#include "port.hpp"
#include "wire.hpp"

namespace godwit::openib {

class Device {
 public:
  explicit Device(Port port);

  [[nodiscard]] const Port& port() const { return port_; }
  [[nodiscard]] ibv_context* context() const { return port_.context.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  [[nodiscard]] const PortAddress& address() const { return address_; }
  [[nodiscard]] std::uint16_t pkey_index() const { return pkey_index_; }
  [[nodiscard]] bool has_atomics() const { return port_.limits.atomic_cap != IBV_ATOMIC_NONE; }
  [[nodiscard]] ibv_ah_attr path_to(const PortAddress& peer) const;
  [[nodiscard]] bool shares_subnet(const PortAddress& peer) const;

  /// Such as "ibv_reg_mr failed on mlx5_0:1: ...", with the locked-memory limit if it may be why.
  [[nodiscard]] std::string explain(std::string_view call, int error) const;
  /// Each throws a Failure with that text. `result` is 0, an error number, or -1 with errno set.
  void check(int result, std::string_view call) const;
  template <class Object>
  [[nodiscard]] Object* made(Object* object, std::string_view call) const {
    if (object == nullptr) check(-1, call);
    return object;
  }

 private:
  Port port_;
  Handle<ibv_pd, ibv_dealloc_pd> domain_;
  std::uint8_t gid_index_;
  std::uint16_t pkey_index_;
  PortAddress address_;
};

/// Page-aligned memory that the adapter may use.
class PinnedBlock {
 public:
  /// `make_room` unpins something else, and returns false when there is nothing left.
  PinnedBlock(const Device& device, std::size_t bytes, int access = IBV_ACCESS_LOCAL_WRITE,
              const std::function<bool()>& make_room = {});
  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  [[nodiscard]] const ibv_mr& region() const { return *region_; }
  [[nodiscard]] ibv_sge piece(std::size_t offset, std::uint32_t length) const;

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, Unmap> memory_;
  Handle<ibv_mr, ibv_dereg_mr> region_;
};

/// An overrun is fatal, so whatever can complete here reserves its entries first.
class CompletionQueue {
 public:
  CompletionQueue(const Device& device, std::size_t expected, ibv_comp_channel* channel = nullptr);
  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }
  void reserve(std::size_t entries);
  void release(std::size_t entries);

 private:
  const Device& device_;
  Handle<ibv_cq, ibv_destroy_cq> queue_;
  std::mutex mutex_;
  std::size_t reserved_ = 0;
};

/// Shared by this job's processes that use one device of this node.
class XrcDomain {
 public:
  explicit XrcDomain(const Device& device);
  [[nodiscard]] ibv_xrcd* get() const { return domain_.get(); }
  /// Equal only for processes that opened the same domain and sit behind the same port.
  [[nodiscard]] std::uint64_t identity() const { return identity_; }

 private:
  struct Close {
    void operator()(ibv_xrcd* domain) const;
  };
  std::unique_ptr<ibv_xrcd, Close> domain_;
  std::uint64_t identity_ = 0;
};

}  // namespace godwit::openib
