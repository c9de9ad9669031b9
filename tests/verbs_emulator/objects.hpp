// The objects that verbs calls return. Each extends the public struct, whose `handle` names its
// record in the fabric.
#pragma once

#include <deque>
#include <vector>

#include "process.hpp"

namespace emulator {

constexpr std::uint8_t kPort = 1;
constexpr int kMaxReadsAndAtomics = 16;
constexpr std::uint32_t kMtuBytes = 4096;
/// Set in an rkey and clear in an lkey, so that neither passes for the other.
constexpr std::uint32_t kRemoteKeyBit = 1U << 31;

struct Context : verbs_context {
  Handle adapter, async;
};

struct Pd : ibv_pd {
  int users;
};

struct Ah : ibv_ah {
  ibv_ah_attr attr;
};

struct CompletionChannel : ibv_comp_channel {
  Handle channel;
};

struct Cq : ibv_cq {
  CompletionQueue* shared;
  int users;
};

struct Xrcd : ibv_xrcd {
  Handle domain, hold;
  int users;
};

struct Srq : ibv_srq {
  Xrcd* xrcd;
  Cq* cq;
  int users;
};

/// A posted work request. Only inline data is copied: other buffers are read when it is due.
struct Request {
  ibv_send_wr wr;
  ibv_sge sges[kMaxSge];
  std::vector<char> inline_data;
  ibv_ah_attr route;  ///< For a datagram.
  std::uint64_t length, sequence;
  Hop hop;
  Nanoseconds due, unanswered_since;
  int attempts, not_ready_count;
  bool finds_no_receive, finds_short_receive, finds_silence;  ///< Injected.
};

struct Qp : ibv_qp {
  QueuePair* shared;
  Xrcd* xrcd;
  Handle hold;
  bool created_here, signals_all;
  std::uint64_t posted;
  std::deque<Request> pending;
};

inline Context& own(ibv_context* context) { return *static_cast<Context*>(verbs_get_ctx(context)); }
inline Pd& own(ibv_pd* pd) { return *static_cast<Pd*>(pd); }
inline Ah& own(ibv_ah* ah) { return *static_cast<Ah*>(ah); }
inline Cq& own(ibv_cq* cq) { return *static_cast<Cq*>(cq); }
inline Xrcd& own(ibv_xrcd* xrcd) { return *static_cast<Xrcd*>(xrcd); }
inline Srq& own(ibv_srq* srq) { return *static_cast<Srq*>(srq); }
inline Qp& own(ibv_qp* qp) { return *static_cast<Qp*>(qp); }
inline CompletionChannel& own(ibv_comp_channel* channel) {
  return *static_cast<CompletionChannel*>(channel);
}

// device.cpp
ibv_context* open_device(int index);
ibv_pd* allocate_pd(ibv_context* context);
bool is_valid_route(const ibv_ah_attr& route, const Adapter& from);
bool leads_to(const ibv_ah_attr& route, const Adapter& to);

// queues.cpp
void add_queue_operations(verbs_context& context);
void complete(Handle cq, const Completion& completion, bool solicited = false);
void overrun(CompletionQueue& cq);
int post_receives(ReceiveQueue& queue, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);

// queue_pair.cpp
void add_queue_pair_operations(verbs_context& context);
ibv_qp* create_qp(ibv_context* context, ibv_qp_init_attr_ex& init);
int modify_qp(Qp& qp, const ibv_qp_attr& attr, int mask);
void enter_error_state(QueuePair& qp);

// requester.cpp
int post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr);
/// Carries out what is due, and returns when to call again.
Nanoseconds advance(Qp& qp);
Nanoseconds advance_waiting();

// transfer.cpp
/// One attempt. The two statuses for exceeded retries mean that another may succeed.
ibv_wc_status transfer(Qp& qp, Request& request);
/// The queue pair that would answer `from` now, if any.
QueuePair* responder_of(const QueuePair& from);
std::uint64_t apply_with_cpu(const AtomicOperation& operation);

inline bool is_atomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}
inline bool is_send(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}
inline bool is_write(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}
inline bool fetches(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_RDMA_READ || is_atomic(opcode);
}

}  // namespace emulator
