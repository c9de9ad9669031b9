#include "send_queue.hpp"

#include <algorithm>
#include <cerrno>

namespace godwit::openib {
namespace {

const Route* unfenced_after(const Operation& operation, const Route* before) {
  switch (operation.kind) {
    case Operation::Kind::write: return operation.route;
    // An adapter answers an empty read without touching memory.
    case Operation::Kind::fetch: return operation.data.length == 0 ? before : nullptr;
    case Operation::Kind::message: break;
  }
  return before;
}

}  // namespace

SendQueue::SendQueue(ibv_qp* qp, std::uint32_t depth, const Route& first, SendResources& shared)
    : qp_{qp},
      depth_{depth},
      // A queue that filled up with silent requests would never empty.
      least_urgency_{(awaited - 1) / std::min(depth / 2, 64U) + 1},
      first_route_{first},
      shared_{shared} {}

int SendQueue::post_waiting() {
  std::uint32_t room = depth_ - (posted_ - retired_);
  // One entry is always kept for a fence.
  if (!backed_up() || shared_.completions == 0 || room < (waiting_.empty() ? 1U : 2U)) return 0;

  ibv_send_wr* first = nullptr;
  ibv_send_wr* last = nullptr;
  std::uint32_t count = 0;
  const auto append = [&](ibv_send_wr& request, const Route& route, std::uint8_t tag) {
    address(request, route, tag, posted_ + ++count);
    request.send_flags &= ~IBV_SEND_SIGNALED;
    request.next = nullptr;
    (last == nullptr ? first : last->next) = &request;
    last = &request;
  };

  const Route* unfenced = unfenced_;
  std::uint64_t debt = debt_;
  for (Operation* each = waiting_.front(); each != nullptr && --room > 0; each = each->next) {
    append(each->request, *each->route, each->tag);
    unfenced = unfenced_after(*each, unfenced);
    debt += std::max(each->urgency, least_urgency_);
  }
  const std::uint32_t operations = count;
  // A write is acknowledged before it must be in the target's memory, but a later read is not
  // answered until it is. So writes complete only by the completion of a read behind them.
  ibv_send_wr fence;
  if (unfenced != nullptr) {
    fence = {.sg_list = &shared_.fence_sink, .num_sge = 1, .opcode = IBV_WR_RDMA_READ};
    fence.wr.rdma = {.remote_addr = unfenced->link->fence.address,
                     .rkey = unfenced->link->fence.key};
    append(fence, *unfenced, 0);
    debt = awaited;
  }
  if (debt >= awaited) last->send_flags |= IBV_SEND_SIGNALED;
  debt_ = static_cast<std::uint32_t>(std::min<std::uint64_t>(debt, awaited));

  ibv_send_wr* refused = first;
  const int error = ibv_post_send(qp_, first, &refused);
  counters::doorbells.add();
  if (error != 0) count = SendId::sequence(refused->wr_id) - posted_ - 1;
  posted_ += count;
  record_posted(std::min(count, operations));
  if (error == 0) {
    unfenced_ = nullptr;
    if (debt >= awaited) settle_debt();
  }
  // After a full queue the rest stays waiting, and the debt with it.
  return error == ENOMEM ? 0 : error;
}

void SendQueue::record_posted(std::uint32_t operations) {
  waiting_count_ -= operations;
  for (; operations > 0; --operations) {
    Operation& operation = *waiting_.pop();
    in_flight_.push(operation);
    unfenced_ = unfenced_after(operation, unfenced_);
    if (operation.kind != Operation::Kind::message) ++transfers_;
  }
}

void SendQueue::retire(std::uint32_t sequence, Fifo<Operation>& done) {
  ++shared_.completions;
  while (!in_flight_.empty() &&
         SendId::sequence(in_flight_.front()->request.wr_id) - retired_ <= sequence - retired_) {
    Operation& operation = *in_flight_.pop();
    if (operation.kind != Operation::Kind::message) --transfers_;
    done.push(operation);
  }
  retired_ = sequence;
}

void SendQueue::ask_for_proof() {
  if (debt_ != 0) unfenced_ = &first_route_;
}

}  // namespace godwit::openib
