// Registered send buffers, in the sizes of the receive queues.
#pragma once

#include <list>

#include "device.hpp"
#include "godwit/mca/ompi.hpp"
#include "peer.hpp"

namespace godwit::openib {

struct Fragment : mca_btl_base_descriptor_t, Operation {
  mca_btl_base_segment_t segment;
  std::uint8_t pool;
  bool reported;  ///< Its sender was told at once that it is complete.
};

/// For use under the engine's lock.
class FragmentPool {
 public:
  FragmentPool(const Device& device, std::uint32_t size, std::uint8_t index,
               std::function<bool()> make_room);

  [[nodiscard]] std::uint32_t size() const { return size_; }
  /// Whether buffers should come back at once. Otherwise each of many QPs could sit on a few.
  [[nodiscard]] bool stretched() const { return in_use_ * size_ > std::size_t{4} << 20; }

  /// Throws a Failure if no more memory can be pinned.
  [[nodiscard]] Fragment& take() {
    if (idle_ == nullptr) [[unlikely]] {
      grow();
    }
    auto& fragment = static_cast<Fragment&>(*idle_);
    idle_ = fragment.next;
    ++in_use_;
    return fragment;
  }
  void give(Fragment& fragment) {
    fragment.next = idle_;
    idle_ = &fragment;
    --in_use_;
  }

 private:
  struct Block {
    PinnedBlock memory;
    std::vector<Fragment> fragments;
  };
  void grow();

  Operation* idle_ = nullptr;
  std::size_t in_use_ = 0;
  std::uint32_t size_;
  std::uint8_t index_;
  const Device& device_;
  std::function<bool()> make_room_;
  std::list<Block> blocks_;
};

}  // namespace godwit::openib
