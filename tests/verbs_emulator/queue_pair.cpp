// Queue pairs: their creation, and the rules of their states.
#include <algorithm>
#include <cstring>

#include "events.hpp"
#include "objects.hpp"

namespace emulator {
namespace {

constexpr std::uint32_t kLow24Bits = 0xff'ffff;

struct Masks {
  int required, optional;
};
constexpr Masks kForbidden{-1, 0};

Masks datagram_masks(ibv_qp_state from, ibv_qp_state to) {
  constexpr int kAtInit = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
  if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) return {kAtInit, 0};
  if (from == IBV_QPS_INIT && to == IBV_QPS_INIT) return {0, kAtInit};
  if (from == IBV_QPS_INIT && to == IBV_QPS_RTR) return {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY};
  if (from == IBV_QPS_RTR && to == IBV_QPS_RTS) return {IBV_QP_SQ_PSN, IBV_QP_QKEY};
  if (from == IBV_QPS_RTS && to == IBV_QPS_RTS) return {0, IBV_QP_QKEY};
  return kForbidden;
}

Masks connected_masks(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  constexpr int kAtInit = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  constexpr int kPath = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  constexpr int kResponder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int kRequester = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  const bool responds = type != IBV_QPT_XRC_SEND;
  const bool requests = type != IBV_QPT_XRC_RECV;
  const int adjustable = IBV_QP_ACCESS_FLAGS | (responds ? IBV_QP_MIN_RNR_TIMER : 0);
  if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) return {kAtInit, 0};
  if (from == IBV_QPS_INIT && to == IBV_QPS_INIT) return {0, kAtInit};
  if (from == IBV_QPS_INIT && to == IBV_QPS_RTR) {
    return {kPath | (responds ? kResponder : 0), IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX};
  }
  if (from == IBV_QPS_RTR && to == IBV_QPS_RTS) {
    return {IBV_QP_TIMEOUT | IBV_QP_SQ_PSN | (requests ? kRequester : 0), adjustable};
  }
  if (from == IBV_QPS_RTS && to == IBV_QPS_RTS) return {0, adjustable};
  return kForbidden;
}

bool allows(const QueuePair& qp, ibv_qp_state to, int mask) {
  const ibv_qp_state from = qp.attr.qp_state;
  Masks masks =
      qp.type == IBV_QPT_UD ? datagram_masks(from, to) : connected_masks(qp.type, from, to);
  if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) masks = {};
  return (mask & masks.required) == masks.required &&
         (mask & ~(masks.required | masks.optional | IBV_QP_STATE)) == 0;
}

// Copies the attributes that `mask` names, and says whether each is within its range.
bool merge(ibv_qp_attr& into, const ibv_qp_attr& from, int mask, const Adapter& adapter) {
  bool valid = true;
  const auto take = [&]<class T>(int flag, T ibv_qp_attr::* field, long low, long high) {
    if ((mask & flag) == 0) return;
    into.*field = from.*field;
    const auto value = static_cast<long>(from.*field);
    valid = valid && value >= low && value <= high;
  };
  take(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index, 0, 0);
  take(IBV_QP_PORT, &ibv_qp_attr::port_num, kPort, kPort);
  take(IBV_QP_QKEY, &ibv_qp_attr::qkey, 0, UINT32_MAX);
  take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags, 0, 15);
  take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu, IBV_MTU_256, IBV_MTU_4096);
  take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num, 0, kLow24Bits);
  take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn, 0, UINT32_MAX);
  take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn, 0, UINT32_MAX);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic, 0, kMaxReadsAndAtomics);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic, 0, kMaxReadsAndAtomics);
  take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer, 0, 31);
  take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout, 0, 31);
  take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt, 0, 7);
  take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry, 0, 7);
  into.rq_psn &= kLow24Bits;
  into.sq_psn &= kLow24Bits;
  if ((mask & IBV_QP_AV) == 0) return valid;
  into.ah_attr = from.ah_attr;
  return valid && is_valid_route(from.ah_attr, adapter);
}

void flush_receives(QueuePair& qp) {
  ReceiveQueue* queue = fabric().receive_queues.find(qp.receive_queue);
  while (!qp.shares_receive_queue && queue != nullptr && queue->entries.size() > 0) {
    const ibv_wc wc{
        .wr_id = queue->entries.pop().wr_id, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = qp.self};
    complete(qp.receive_cq, {.wc = wc});
  }
}

int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const Locked locked;
  QueuePair& shared = *own(qp).shared;
  if (shared.receive_queue == 0 || shared.shares_receive_queue ||
      shared.attr.qp_state == IBV_QPS_RESET) {
    return *bad_wr = wr, refuse(EINVAL, "the QP is in RESET, or has no receive queue of its own");
  }
  const int result = post_receives(fabric().receive_queues[shared.receive_queue], wr, bad_wr);
  if (shared.attr.qp_state == IBV_QPS_ERR) flush_receives(shared);
  return result;
}

// Adds or, with -1, removes the QP's claims on other objects and its part in the counters.
void account(Qp& qp, int sign) {
  if (qp.pd != nullptr) own(qp.pd).users += sign;
  if (qp.send_cq != nullptr) own(qp.send_cq).users += sign;
  if (qp.recv_cq != nullptr) own(qp.recv_cq).users += sign;
  if (qp.srq != nullptr) own(qp.srq).users += sign;
  if (qp.xrcd != nullptr) qp.xrcd->users += sign;
  if (!qp.created_here) return;
  auto& held = local().counters.resources;
  switch (qp.qp_type) {
    case IBV_QPT_RC: held.rc_qps += sign; break;
    case IBV_QPT_UD: held.ud_qps += sign; break;
    case IBV_QPT_XRC_SEND: held.xrc_send_qps += sign; break;
    default: held.xrc_recv_qps += sign;
  }
  held.send_entries += sign * std::int64_t{qp.shared->attr.cap.max_send_wr};
  held.receive_entries += sign * std::int64_t{qp.shared->attr.cap.max_recv_wr};
}

void hold_target(Qp& qp, ibv_xrcd* xrcd) {
  qp.xrcd = &own(xrcd);
  qp.hold = fabric().holds.add({.qp = qp.shared->self}, this_process()).self;
  ++qp.shared->holds;
}

const char* fault_in(ibv_context* context, const ibv_qp_init_attr_ex& init) {
  const auto is_here = [&](auto* object) {
    return object != nullptr && object->context == context;
  };
  if (init.qp_type == IBV_QPT_XRC_RECV) {
    const bool has_domain = (init.comp_mask & IBV_QP_INIT_ATTR_XRCD) != 0 && is_here(init.xrcd);
    return has_domain ? nullptr : "an XRC target needs an XRC domain of its context";
  }
  if ((init.comp_mask & IBV_QP_INIT_ATTR_PD) == 0 || !is_here(init.pd) || !is_here(init.send_cq)) {
    return "the QP needs a protection domain and a send CQ of its context";
  }
  const ibv_qp_cap& cap = init.cap;
  if (cap.max_send_wr > settings().max_qp_wr || cap.max_send_sge > settings().max_sge ||
      cap.max_inline_data > settings().max_inline) {
    return "the send queue's depth, SGEs or inline size exceed the device's limits";
  }
  if (init.qp_type == IBV_QPT_XRC_SEND) return nullptr;
  if (!is_here(init.recv_cq)) return "the QP needs a receive CQ of its context";
  if (init.srq != nullptr) {
    return is_here(init.srq) && !own(init.srq).xrcd ? nullptr : "the SRQ is XRC's, or is foreign";
  }
  const bool fits =
      cap.max_recv_wr <= settings().max_qp_wr && cap.max_recv_sge <= settings().max_sge;
  return fits ? nullptr : "the receive queue's depth or SGEs exceed the device's limits";
}

void add_receive_side(Qp& qp, const ibv_qp_init_attr_ex& init) {
  qp.recv_cq = init.recv_cq;
  qp.srq = init.srq;
  qp.shared->receive_cq = init.recv_cq->handle;
  qp.shared->shares_receive_queue = init.srq != nullptr;
  const ReceiveQueue queue{.pd = init.pd->handle,
                           .limits = {init.cap.max_recv_wr, init.cap.max_recv_sge}};
  qp.shared->receive_queue =
      init.srq ? init.srq->handle : fabric().receive_queues.add(queue, this_process()).self;
}

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* init) {
  const Locked locked;
  return create_qp(context, *init);
}

ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) {
  const Locked locked;
  constexpr unsigned kNeeded = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
  if ((attr->comp_mask & kNeeded) != kNeeded || !attr->xrcd || attr->qp_type != IBV_QPT_XRC_RECV) {
    return refuse_object(EINVAL, "ibv_open_qp needs a number, an XRC domain and the target's type");
  }
  bury_the_dead();
  QueuePair* target = fabric().qps.find(attr->qp_num);
  if (settings().vanish_target.strikes() || !target || target->xrcd != own(attr->xrcd).domain) {
    return refuse_object(EINVAL, "the XRC domain has no target of that number");
  }
  void* const qp_context =
      (attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) ? attr->qp_context : nullptr;
  auto* qp = new Qp{{.context = context,
                     .qp_context = qp_context,
                     .handle = target->self,
                     .qp_num = target->self,
                     .state = target->attr.qp_state,
                     .qp_type = IBV_QPT_XRC_RECV},
                    target};
  hold_target(*qp, attr->xrcd);
  account(*qp, 1);
  return qp;
}

}  // namespace

void add_queue_pair_operations(verbs_context& context) {
  context.context.ops.post_send = post_send;
  context.context.ops.post_recv = post_recv;
  context.create_qp_ex = create_qp_ex;
  context.open_qp = open_qp;
}

ibv_qp* create_qp(ibv_context* context, ibv_qp_init_attr_ex& init) {
  const ibv_qp_type type = init.qp_type;
  const bool is_target = type == IBV_QPT_XRC_RECV;
  const bool receives = type == IBV_QPT_RC || type == IBV_QPT_UD;
  const auto& held = local().counters.resources;
  if (settings().fail_create_qp.strikes()) return refuse_object(ENOMEM, "injected");
  if ((!receives && !(settings().xrc && (is_target || type == IBV_QPT_XRC_SEND))) ||
      (init.comp_mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD)) != 0) {
    return refuse_object(EOPNOTSUPP, "the device has no such kind of QP");
  }
  if (const char* fault = fault_in(context, init)) return refuse_object(EINVAL, fault);
  if (held.rc_qps + held.ud_qps + held.xrc_send_qps + held.xrc_recv_qps >= settings().max_qp) {
    return refuse_object(ENOMEM, "the limit of QPs is reached");
  }
  if (is_target) init.cap = {};
  if (!receives || init.srq != nullptr) init.cap.max_recv_wr = init.cap.max_recv_sge = 0;

  auto* qp = new Qp{{.context = context, .qp_context = init.qp_context, .qp_type = type}};
  qp->shared = &fabric().qps.add({.type = type,
                                  .attr = {.cap = init.cap},
                                  .adapter = own(context).adapter,
                                  .async = {own(context).async, static_cast<ibv_qp*>(qp)}},
                                 is_target ? 0 : this_process());
  qp->handle = qp->qp_num = qp->shared->self;
  qp->created_here = true;
  qp->signals_all = init.sq_sig_all != 0;
  if (is_target) {
    hold_target(*qp, init.xrcd);
    qp->shared->xrcd = qp->xrcd->domain;
  } else {
    qp->pd = init.pd;
    qp->send_cq = init.send_cq;
    qp->shared->pd = init.pd->handle;
  }
  if (receives) add_receive_side(*qp, init);
  account(*qp, 1);
  return qp;
}

int modify_qp(Qp& qp, const ibv_qp_attr& attr, int mask) {
  QueuePair& shared = *qp.shared;
  if (settings().fail_modify_qp.strikes()) return refuse(EINVAL, "injected");
  const ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : shared.attr.qp_state;
  if (!allows(shared, to, mask)) {
    return refuse(EINVAL, "this type of QP has no such transition, or not with that mask");
  }
  ibv_qp_attr merged = shared.attr;
  if (!merge(merged, attr, mask, fabric().adapters[shared.adapter])) {
    return refuse(EINVAL, "an attribute of the QP is out of range");
  }
  shared.attr = merged;
  if (to == IBV_QPS_ERR) enter_error_state(shared);
  if (to == IBV_QPS_RESET) {
    shared.attr = {.cap = merged.cap};
    shared.retired = qp.posted;
    qp.pending.clear();
    if (shared.receive_queue != 0 && !shared.shares_receive_queue) {
      fabric().receive_queues[shared.receive_queue].entries.clear();
    }
  }
  qp.state = shared.attr.qp_state = to;
  advance(qp);
  return 0;
}

void enter_error_state(QueuePair& qp) {
  if (qp.attr.qp_state == IBV_QPS_ERR) return;
  qp.attr.qp_state = IBV_QPS_ERR;
  flush_receives(qp);
  if (qp.shares_receive_queue) raise(qp.async, IBV_EVENT_QP_LAST_WQE_REACHED);
}

}  // namespace emulator

using namespace emulator;

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  ibv_qp_init_attr_ex init{};
  std::memcpy(&init, qp_init_attr, sizeof *qp_init_attr);  // The one begins with the other.
  init.comp_mask = IBV_QP_INIT_ATTR_PD;
  init.pd = pd;
  ibv_qp* qp = create_qp_ex(pd->context, &init);
  qp_init_attr->cap = init.cap;
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const Locked locked;
  return modify_qp(own(qp), *attr, attr_mask);
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  const Locked locked;
  *attr = own(qp).shared->attr;
  qp->state = attr->cur_qp_state = attr->qp_state;
  *init_attr = {qp->qp_context, qp->send_cq, qp->recv_cq,        qp->srq,
                attr->cap,      qp->qp_type, own(qp).signals_all};
  return 0;
}

int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/, std::uint32_t /*flags*/) {
  return 0;
}
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* /*qp*/) { return nullptr; }

int ibv_destroy_qp(ibv_qp* qp) {
  const Locked locked;
  QueuePair& shared = *own(qp).shared;
  if (own(qp).created_here) {
    forget_events(shared.async);
    shared.async = {};
  }
  local().waiting.erase(&own(qp));
  account(own(qp), -1);
  if (shared.receive_queue != 0 && !shared.shares_receive_queue) {
    remove(fabric().receive_queues[shared.receive_queue]);
  }
  if (own(qp).hold != 0) {
    release(fabric().holds[own(qp).hold]);
  } else {
    fabric().qps.remove(shared);
  }
  delete &own(qp);
  return 0;
}
