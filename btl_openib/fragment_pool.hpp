// Registered send buffers, in the sizes of the receive queues.
#pragma once

#include <list>
#include <utility>

#include "device.hpp"
#include "godwit/core/memory.hpp"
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
  /// Pins one buffer now, so that a later shortage only makes senders wait.
  FragmentPool(const Device& device, std::uint32_t size, std::uint8_t index,
               std::function<bool()> make_room);

  [[nodiscard]] std::uint32_t size() const { return size_; }
  /// Whether buffers should come back at once. Otherwise each of many QPs could sit on a few.
  [[nodiscard]] bool stretched() const { return in_use_ * size_ > ample_bytes_; }

  /// Null if all are in use and no more memory can be pinned.
  [[nodiscard]] Fragment* take() {
    if (idle_ == nullptr && !grow()) [[unlikely]] {
      return nullptr;
    }
    ++in_use_;
    return static_cast<Fragment*>(std::exchange(idle_, idle_->next));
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
  [[nodiscard]] bool grow();
  void add_block(std::size_t count);

  Operation* idle_ = nullptr;
  std::size_t in_use_ = 0;
  std::size_t ample_bytes_ = 4 * MiB;
  std::uint32_t size_;
  std::uint8_t index_;
  const Device& device_;
  std::function<bool()> make_room_;
  std::list<Block> blocks_;
};

}  // namespace godwit::openib
