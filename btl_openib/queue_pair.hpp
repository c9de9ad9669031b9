// The queues that all of a process's connections share, and the QP of one connection.
#pragma once

#include "handshake.hpp"
#include "receive_queue.hpp"

namespace godwit::openib {

class Queues {
 public:
  Queues(const Device& device, std::vector<QueueSpec> specs);

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const std::vector<QueueSpec>& specs() const { return specs_; }
  /// Null with P and S queues.
  [[nodiscard]] const XrcDomain* xrc() const { return xrc_.get(); }
  [[nodiscard]] CompletionQueue& completions() { return completions_; }
  /// How many sends may ask for a completion at one time.
  [[nodiscard]] std::uint32_t send_completions() const { return send_completions_; }
  /// Probed before any connection exists. Every QP takes at least this much.
  [[nodiscard]] std::uint32_t inline_limit() const { return inline_limit_; }
  [[nodiscard]] std::uint32_t gather_limit() const;
  [[nodiscard]] std::uint32_t send_depth(unsigned queue) const;
  [[nodiscard]] Welcome welcome(std::uint32_t alias) const;
  /// Where the answer to a fence is thrown away.
  [[nodiscard]] ibv_sge fence_sink() const;

  /// A QP that can send; null, with errno set, if the device refuses.
  [[nodiscard]] ibv_qp* create_sender(unsigned queue, std::uint32_t inline_bytes, void* context);

 private:
  [[nodiscard]] std::uint32_t probe_inline_limit();

  const Device& device_;
  std::vector<QueueSpec> specs_;
  std::uint32_t send_completions_;
  std::unique_ptr<XrcDomain> xrc_;
  CompletionQueue completions_;
  std::vector<std::unique_ptr<ReceiveQueue>> shared_;  // Null for a P queue.
  PinnedBlock fence_;
  std::uint32_t inline_limit_ = 0;
};

/// Its address is the context of its verbs QP, so that an event can name the peer.
class QueuePair {
 public:
  /// In the INIT state, with its receive buffers posted.
  QueuePair(Queues& queues, Role role, ProcessId peer, unsigned queue);
  /// A reference to the receiving XRC QP that a neighbour created.
  QueuePair(Queues& queues, QpNumber target, ProcessId peer);
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  [[nodiscard]] ibv_qp* get() const { return qp_.get(); }
  [[nodiscard]] QpNumber number() const { return qp_->qp_num; }
  [[nodiscard]] ProcessId peer() const { return peer_; }

  /// Makes it ready to receive and, unless it is a target, to send.
  void join(const PortAddress& port, QpNumber theirs);
  /// One change of state, with the user's timers and this BTL's access rights put in.
  void modify(ibv_qp_attr& attributes, int mask);

 private:
  const Device& device_;
  ProcessId peer_;
  Role role_;
  std::unique_ptr<ReceiveQueue> receives_;
  Handle<ibv_qp, ibv_destroy_qp> qp_;
};

}  // namespace godwit::openib
