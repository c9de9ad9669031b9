// The sending side of one QP: what waits, what is in flight, and when to ask for a completion.
#pragma once

#include "parameters.hpp"
#include "peer.hpp"

namespace godwit::openib {

/// What a process's send queues share.
struct SendResources {
  std::uint32_t completions;  ///< How many more may be requested without overrunning the CQ.
  ibv_sge fence_sink;
};

/// For use under the engine's lock.
class SendQueue {
 public:
  /// Each request adds its urgency to a debt, and a completion is requested when the debt reaches
  /// this. An awaited operation has all of it, a buffer that only waits to be reused has its size,
  /// and none has less than a 64th.
  static constexpr std::uint32_t awaited = 64 * 1024;

  SendQueue(ibv_qp* qp, std::uint32_t depth, const Route& first, SendResources& shared);

  /// Whether something has yet to be posted.
  [[nodiscard]] bool backed_up() const { return !waiting_.empty() || unfenced_ != nullptr; }
  [[nodiscard]] bool has_waiting() const { return !waiting_.empty(); }
  [[nodiscard]] bool has_room() const {
    return !backed_up() && posted_ - retired_ + 2 <= depth_ && shared_.completions != 0;
  }
  [[nodiscard]] bool idle() const { return !backed_up() && posted_ == retired_; }

  /// Posts an inline message that leaves nothing to keep. Returns false if it would have to wait.
  [[nodiscard]] bool post_inline(ibv_send_wr& request, const Route& route, std::uint8_t tag) {
    if (backed_up() || posted_ - retired_ >= depth_) [[unlikely]] {
      return false;
    }
    const std::uint32_t debt = debt_ + least_urgency_;
    const bool signal = debt >= awaited;
    if (signal && shared_.completions == 0) [[unlikely]] {
      return false;
    }
    address(request, route, tag, posted_ + 1);
    request.send_flags = IBV_SEND_INLINE | (signal ? IBV_SEND_SIGNALED : 0);
    ibv_send_wr* refused;  // Only ever written.
    if (ibv_post_send(qp_, &request, &refused) != 0) [[unlikely]] {
      return false;
    }
    ++posted_;
    debt_ = debt;
    if (signal) [[unlikely]] {
      settle_debt();
    }
    counters::doorbells.add();
    return true;
  }

  void add(Operation& operation) {
    waiting_.push(operation);
    ++waiting_count_;
  }
  /// Whether a small RDMA operation should wait for others to share its doorbell.
  [[nodiscard]] bool worth_chaining() const { return transfers_ != 0 && waiting_count_ < 32; }
  /// Posts what there is room for, as one list. Returns 0 or an error number.
  [[nodiscard]] int post_waiting();
  /// Moves every operation up to the completed `sequence` to `done`.
  void retire(std::uint32_t sequence, Fifo<Operation>& done);
  /// If silent requests are in flight, makes the next post reveal when they have arrived.
  void ask_for_proof();
  /// The route that an error of the whole queue is blamed on.
  [[nodiscard]] const Route& first_route() const { return first_route_; }

  bool listed = false;  ///< Whether the engine has it among the backed-up queues.

 private:
  static void address(ibv_send_wr& request, const Route& route, std::uint8_t tag,
                      std::uint32_t sequence) {
    request.wr_id = SendId::of(route.stamp, sequence);
    request.imm_data = route.link->label | tag;
    request.qp_type.xrc.remote_srqn = route.link->srq;
  }
  void settle_debt() {
    debt_ = 0;
    --shared_.completions;
  }
  void record_posted(std::uint32_t operations);

  ibv_qp* qp_;
  Fifo<Operation> waiting_;
  const Route* unfenced_ = nullptr;  // Of a posted write that no fetch has followed yet.
  std::uint32_t posted_ = 0;
  std::uint32_t retired_ = 0;
  std::uint32_t depth_;
  std::uint32_t debt_ = 0;
  std::uint32_t least_urgency_;
  std::uint32_t waiting_count_ = 0;
  std::uint32_t transfers_ = 0;  // RDMA operations in flight.
  Fifo<Operation> in_flight_;
  const Route& first_route_;
  SendResources& shared_;
};

}  // namespace godwit::openib
