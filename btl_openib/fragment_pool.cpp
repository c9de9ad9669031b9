#include "fragment_pool.hpp"

#include <algorithm>

#include "failure.hpp"
#include "godwit/mca/message.hpp"

namespace godwit::openib {

FragmentPool::FragmentPool(const Device& device, std::uint32_t size, std::uint8_t index,
                           std::function<bool()> make_room)
    : size_{size}, index_{index}, device_{device}, make_room_{std::move(make_room)} {
  add_block(1);
}

bool FragmentPool::grow() {
  try {
    add_block(std::clamp<std::size_t>(256 * KiB / size_, 1, 64));
    return true;
  } catch (const Failure& failure) {
    ample_bytes_ = 0;
    mca::warn_once(text("btl openib is short of send buffers, so messages wait. ", failure.what()));
    return false;
  }
}

void FragmentPool::add_block(std::size_t count) {
  const std::size_t stride = round_up(size_, cache_line);
  blocks_.push_back({PinnedBlock{device_, stride * count, IBV_ACCESS_LOCAL_WRITE, make_room_},
                     std::vector<Fragment>(count)});
  Block& block = blocks_.back();
  in_use_ += count;  // Until each is given, below.
  for (std::size_t index = 0; index < count; ++index) {
    Fragment& fragment = block.fragments[index];
    fragment.pool = index_;
    fragment.data = block.memory.piece(index * stride, size_);
    fragment.request = {.sg_list = &fragment.data, .opcode = IBV_WR_SEND_WITH_IMM};
    fragment.des_segments = &fragment.segment;
    fragment.des_segment_count = 1;
    fragment.order = MCA_BTL_NO_ORDER;
    give(fragment);
  }
}

}  // namespace godwit::openib
