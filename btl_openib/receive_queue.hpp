// Receive buffers of one size: those of one QP, or a shared queue's.
#pragma once

#include <atomic>
#include <list>
#include <vector>

#include "device.hpp"

namespace godwit::openib {

class ReceiveQueue;

/// A buffer with its work request ready to post. Its address is the request's wr_id.
struct Slot {
  ibv_recv_wr request;
  ibv_sge buffer;
  ReceiveQueue* home;
  Slot* next;
  std::uint32_t length;  ///< Of the message in it.
  std::uint32_t label;   ///< The message's immediate data.
};

class ReceiveQueue {
 public:
  /// A shared queue, in `xrc` if that is not null. XRC binds the completion queue at creation,
  /// so it is a reference: never null, never set later.
  ReceiveQueue(const Device& device, const QueueSpec& spec, CompletionQueue& completions,
               const XrcDomain* xrc);
  /// The buffers of `qp`, which must be destroyed first.
  ReceiveQueue(const Device& device, const QueueSpec& spec, CompletionQueue& completions,
               ibv_qp& qp);
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;
  ~ReceiveQueue();

  [[nodiscard]] ibv_srq* shared() const { return shared_.get(); }
  /// What an XRC sender names.
  [[nodiscard]] std::uint32_t number() const { return number_; }

  /// Posts the initial buffers.
  void fill();
  /// Doubles the buffers after the adapter has reported the limit. Needs no lock.
  void grow();

  /// Takes a used buffer back, under the engine's lock. Returns 0 or an error number.
  [[nodiscard]] int recycle(Slot& slot) {
    slot.request.next = used_;
    used_ = &slot.request;
    return ++used_count_ < batch_.load(std::memory_order_relaxed) ? 0 : post_used();
  }

 private:
  struct Block {
    PinnedBlock memory;
    std::vector<Slot> slots;
  };

  void add_buffers(std::uint32_t count);
  [[nodiscard]] bool arm();
  [[nodiscard]] int post(ibv_recv_wr* chain);
  [[nodiscard]] int post_used();

  ibv_recv_wr* used_ = nullptr;
  std::uint32_t used_count_ = 0;
  std::atomic<std::uint32_t> batch_ = 1;
  std::uint32_t buffers_ = 0;
  std::uint32_t number_ = 0;
  const Device& device_;
  QueueSpec spec_;
  CompletionQueue& completions_;
  std::list<Block> blocks_;
  ibv_qp* qp_ = nullptr;
  Handle<ibv_srq, ibv_destroy_srq> shared_;
};

}  // namespace godwit::openib
