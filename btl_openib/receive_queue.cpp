#include "receive_queue.hpp"

#include <algorithm>
#include <utility>

#include "failure.hpp"
#include "godwit/core/memory.hpp"

namespace godwit::openib {

ReceiveQueue::ReceiveQueue(const Device& device, const QueueSpec& spec,
                           CompletionQueue& completions, const XrcDomain* xrc)
    : device_{device}, spec_{spec}, completions_{completions} {
  const ibv_srq_attr size{.max_wr = spec.buffers, .max_sge = 1};
  if (xrc == nullptr) {
    ibv_srq_init_attr wanted{.srq_context = this, .attr = size};
    shared_.reset(device.made(ibv_create_srq(device.domain(), &wanted), "ibv_create_srq"));
  } else {
    ibv_srq_init_attr_ex wanted{.srq_context = this,
                                .attr = size,
                                .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                             IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                .srq_type = IBV_SRQT_XRC,
                                .pd = device.domain(),
                                .xrcd = xrc->get(),
                                .cq = completions.get()};
    shared_.reset(device.made(ibv_create_srq_ex(device.context(), &wanted), "ibv_create_srq_ex"));
    device.check(ibv_get_srq_num(shared(), &number_), "ibv_get_srq_num");
  }
  completions.reserve(spec.buffers);
}

ReceiveQueue::ReceiveQueue(const Device& device, const QueueSpec& spec,
                           CompletionQueue& completions, ibv_qp& qp)
    : device_{device}, spec_{spec}, completions_{completions}, qp_{&qp} {
  completions.reserve(spec.buffers);
}

ReceiveQueue::~ReceiveQueue() { completions_.release(spec_.buffers); }

void ReceiveQueue::fill() {
  add_buffers(spec_.initial);
  // A device that cannot report the limit gets all its buffers now.
  if (buffers_ < spec_.buffers && spec_.limit != 0 && !arm()) add_buffers(spec_.buffers - buffers_);
}

void ReceiveQueue::grow() {
  try {
    do {
      add_buffers(std::min(buffers_, spec_.buffers - buffers_));
    } while (buffers_ < spec_.buffers && !arm());
  } catch (const Failure&) {
    // Fewer buffers only make senders wait more often.
    spec_.limit = 0;
  }
}

bool ReceiveQueue::arm() {
  const std::uint64_t scaled = std::uint64_t{spec_.limit} * buffers_ / spec_.initial;
  ibv_srq_attr wanted{.srq_limit =
                          static_cast<std::uint32_t>(std::min<std::uint64_t>(scaled, buffers_))};
  return ibv_modify_srq(shared(), &wanted, IBV_SRQ_LIMIT) == 0;
}

void ReceiveQueue::add_buffers(std::uint32_t count) {
  if (count == 0) return;
  const std::size_t stride = round_up(spec_.size, cache_line);
  blocks_.push_back({PinnedBlock{device_, stride * count}, std::vector<Slot>(count)});
  Block& block = blocks_.back();
  ibv_recv_wr* chain = nullptr;
  for (std::uint32_t index = count; index-- > 0;) {
    Slot& slot = block.slots[index];
    slot.home = this;
    slot.buffer = block.memory.piece(index * stride, spec_.size);
    slot.request = {
        .wr_id = address_of(&slot), .next = chain, .sg_list = &slot.buffer, .num_sge = 1};
    chain = &slot.request;
  }
  buffers_ += count;
  // At most half may wait to go back, since callbacks that run progress hold some more.
  const auto share = static_cast<std::uint32_t>(std::uint64_t{spec_.buffers - spec_.low_watermark} *
                                                buffers_ / spec_.buffers);
  batch_.store(std::max(std::min(share, buffers_ / 2), 1U), std::memory_order_relaxed);
  device_.check(post(chain), "posting receive buffers");
}

int ReceiveQueue::post(ibv_recv_wr* chain) {
  ibv_recv_wr* refused = nullptr;
  return shared_ ? ibv_post_srq_recv(shared(), chain, &refused)
                 : ibv_post_recv(qp_, chain, &refused);
}

int ReceiveQueue::post_used() {
  used_count_ = 0;
  return post(std::exchange(used_, nullptr));
}

}  // namespace godwit::openib
