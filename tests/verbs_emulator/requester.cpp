// The send queue: posting, order, retries and completions.
#include <algorithm>
#include <csignal>

#include "events.hpp"
#include "objects.hpp"

namespace emulator {
namespace {

constexpr int kRetryForever = 7;
constexpr std::uint32_t kStaleBit = 1U << 23;  // Of the generation, in every kind of handle.

std::uint64_t length_of(const ibv_send_wr& wr) {
  std::uint64_t length = 0;
  for (int index = 0; index < wr.num_sge; ++index) length += wr.sg_list[index].length;
  return length;
}

const char* fault_in(const Qp& qp, const ibv_send_wr& wr) {
  const ibv_qp_attr& attr = qp.shared->attr;
  if (qp.qp_type == IBV_QPT_XRC_RECV) return "an XRC target cannot send";
  if (attr.qp_state != IBV_QPS_RTS && attr.qp_state != IBV_QPS_ERR) return "the QP is not in RTS";
  if (static_cast<unsigned>(wr.num_sge) > attr.cap.max_send_sge) return "too many SGEs";
  if (!is_send(wr.opcode) && !is_write(wr.opcode) && !fetches(wr.opcode)) return "no such opcode";
  if (qp.qp_type == IBV_QPT_UD && (!is_send(wr.opcode) || wr.wr.ud.ah == nullptr)) {
    return "a datagram must be a send with an address handle";
  }
  if (is_atomic(wr.opcode) && !settings().atomics) return "the device has no atomics";
  if (is_atomic(wr.opcode) && length_of(wr) != 8) return "an atomic's result takes 8 bytes";
  if ((wr.send_flags & IBV_SEND_INLINE) == 0) return nullptr;
  if (fetches(wr.opcode)) return "a read or an atomic cannot be inline";
  return length_of(wr) > attr.cap.max_inline_data ? "too long for the QP's inline size" : nullptr;
}

Request copy_request(Qp& qp, const ibv_send_wr& wr, Hop hop) {
  Request request{.wr = wr, .length = length_of(wr), .sequence = ++qp.posted, .hop = hop};
  std::copy_n(wr.sg_list, wr.num_sge, request.sges);
  if (qp.signals_all) request.wr.send_flags |= IBV_SEND_SIGNALED;
  for (int index = 0; (wr.send_flags & IBV_SEND_INLINE) != 0 && index < wr.num_sge; ++index) {
    const auto* data = reinterpret_cast<const char*>(wr.sg_list[index].addr);
    request.inline_data.insert(request.inline_data.end(), data, data + wr.sg_list[index].length);
  }
  std::uint64_t delay = settings().delay_us > 0 ? 1 + random_below(settings().delay_us) : 0;
  if (qp.qp_type == IBV_QPT_UD) {
    request.route = own(wr.wr.ud.ah).attr;
    delay += settings().connect_delay_us;
  }
  if (delay > 0) request.due = now() + static_cast<Nanoseconds>(delay) * kMicrosecond;
  return request;
}

void count(const Qp& qp, const Request& request) {
  auto& traffic = local().counters.traffic;
  const ibv_wr_opcode opcode = request.wr.opcode;
  ++traffic.work_requests;
  (qp.qp_type == IBV_QPT_UD ? traffic.datagrams : traffic.sends) += is_send(opcode);
  traffic.writes += is_write(opcode);
  traffic.reads += opcode == IBV_WR_RDMA_READ;
  traffic.fetch_adds += opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
  traffic.compare_swaps += opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
  traffic.inlined += (request.wr.send_flags & IBV_SEND_INLINE) != 0;
  traffic.signaled += (request.wr.send_flags & IBV_SEND_SIGNALED) != 0;
  traffic.over_xrc += qp.qp_type == IBV_QPT_XRC_SEND;
  traffic.bytes += request.length;
}

// Each fault counts only the work requests that it could affect.
void spoil_request(const Qp& qp, Request& request) {
  Settings& faults = settings();
  ibv_send_wr& wr = request.wr;
  if (request.length > request.inline_data.size() && faults.stale_lkey.strikes()) {
    for (ibv_sge& sge : request.sges) sge.lkey ^= kStaleBit;
  }
  if (!is_send(wr.opcode) && request.length > 0 && faults.stale_rkey.strikes()) {
    (is_atomic(wr.opcode) ? wr.wr.atomic.rkey : wr.wr.rdma.rkey) ^= kStaleBit;
  }
  if (is_atomic(wr.opcode) && faults.misaligned_atomic.strikes()) ++wr.wr.atomic.remote_addr;
  if (qp.qp_type == IBV_QPT_XRC_SEND && faults.wrong_srqn.strikes()) {
    wr.qp_type.xrc.remote_srqn ^= kStaleBit;
  }
  request.finds_no_receive = is_send(wr.opcode) && faults.empty_srq.strikes();
  request.finds_short_receive = is_send(wr.opcode) && faults.short_receive.strikes();
  request.finds_silence = faults.silence.strikes();
}

void spoil_device(Qp& qp) {
  Settings& faults = settings();
  Context& context = own(qp.context);
  if (faults.death.strikes()) std::raise(SIGKILL);
  if (faults.cq_overrun.strikes()) overrun(*own(qp.send_cq).shared);
  if (faults.qp_fatal.strikes()) {
    raise(qp.shared->async, IBV_EVENT_QP_FATAL);
    enter_error_state(*qp.shared);
  }
  if (faults.port_error.strikes()) {
    fabric().adapters[context.adapter].down = true;
    fabric().channels.for_each([&](const Channel& channel) {
      if (channel.adapter == context.adapter) raise({channel.self, nullptr}, IBV_EVENT_PORT_ERR);
    });
  }
  if (faults.device_fatal.strikes()) {
    raise({context.async, nullptr}, IBV_EVENT_DEVICE_FATAL);
    fabric().qps.for_each([&](QueuePair& other) {
      if (other.async.channel == context.async) enter_error_state(other);
    });
  }
}

int enqueue(Qp& qp, const ibv_send_wr& wr, Hop hop) {
  if (const char* fault = fault_in(qp, wr)) return refuse(EINVAL, fault);
  const bool connected = qp.qp_type != IBV_QPT_UD;
  if (qp.posted - qp.shared->retired >= qp.shared->attr.cap.max_send_wr ||
      (connected && settings().full_send_queue.strikes())) {
    return refuse(ENOMEM, "the send queue is full: only polling a signaled request empties it");
  }
  Request& request = qp.pending.emplace_back(copy_request(qp, wr, connected ? hop : 0));
  count(qp, request);
  if (connected) {
    spoil_request(qp, request);
    spoil_device(qp);
  }
  return 0;
}

// The specification's table: 10 us, then steps of about the square root of 2; 0 is the longest.
Nanoseconds not_ready_wait(unsigned code) {
  if (code == 1) return 10 * kMicrosecond;
  if (code == 0) code = 32;
  return (code % 2 == 0 ? 10 * kMicrosecond : 15 * kMicrosecond) << (code / 2);
}

// Sets the time of the next attempt, or returns false if the QP's retries are used up.
bool schedule_retry(const QueuePair& qp, Request& request, ibv_wc_status status) {
  const Nanoseconds time = now();
  request.due = time + (50 * kMicrosecond << std::min(request.attempts++, 7));
  if (status == IBV_WC_RNR_RETRY_EXC_ERR) {
    request.unanswered_since = 0;
    if (request.not_ready_count++ == 0) ++local().counters.traffic.receiver_not_ready;
    if (qp.attr.rnr_retry == kRetryForever) {
      request.finds_no_receive = false;
      return true;
    }
    const QueuePair* responder = responder_of(qp);
    request.due = time + not_ready_wait(responder ? responder->attr.min_rnr_timer : 1);
    return request.not_ready_count <= qp.attr.rnr_retry;
  }
  if (status != IBV_WC_RETRY_EXC_ERR) return false;
  if (qp.attr.timeout == 0) return true;
  if (request.unanswered_since == 0) request.unanswered_since = time;
  Nanoseconds limit = (Nanoseconds{4096} << qp.attr.timeout) * (qp.attr.retry_cnt + 1);
  const QueuePair* peer = fabric().qps.find(qp.attr.dest_qp_num);
  if (peer == nullptr || peer->attr.qp_state > IBV_QPS_INIT) {  // It is not merely late.
    limit = std::min(limit, static_cast<Nanoseconds>(settings().patience_ms) * kMillisecond);
  }
  if (time - request.unanswered_since < limit) return true;
  explain("no answer: the peer is gone, not in RTR, or differs in address, QP number, PSN or MTU");
  return false;
}

ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode) {
  if (is_send(opcode)) return IBV_WC_SEND;
  if (is_write(opcode)) return IBV_WC_RDMA_WRITE;
  if (opcode == IBV_WR_RDMA_READ) return IBV_WC_RDMA_READ;
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD;
}

void finish(Qp& qp, const Request& request, ibv_wc_status status) {
  if (status == IBV_WC_SUCCESS && (request.wr.send_flags & IBV_SEND_SIGNALED) == 0) return;
  // A failed completion has no valid opcode, so it gets a misleading one.
  ibv_wc wc{
      .wr_id = request.wr.wr_id, .status = status, .opcode = IBV_WC_RECV, .qp_num = qp.qp_num};
  if (status == IBV_WC_SUCCESS) wc.opcode = completion_opcode(request.wr.opcode);
  if (status == IBV_WC_SUCCESS && fetches(request.wr.opcode)) wc.byte_len = request.length;
  complete(qp.send_cq->handle, {{}, wc, request.sequence, request.hop != 0 ? request.hop + 1 : 0});
  if (status != IBV_WC_SUCCESS) enter_error_state(*qp.shared);
}

}  // namespace

int post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  const Locked locked;
  ++local().counters.traffic.doorbells;
  const Hop hop = hop_of_new_request();
  int error = 0;
  while (wr != nullptr && (error = enqueue(own(qp), *wr, hop)) == 0) wr = wr->next;
  if (error != 0) *bad_wr = wr;
  set_alarm(advance(own(qp)));
  return error;
}

Nanoseconds advance(Qp& qp) {
  for (; !qp.pending.empty(); qp.pending.pop_front()) {
    Request& request = qp.pending.front();
    ibv_wc_status status = IBV_WC_WR_FLUSH_ERR;
    if (qp.shared->attr.qp_state != IBV_QPS_ERR) {
      const bool early = request.due != 0 && request.due > now();
      if (!early) status = transfer(qp, request);
      if (early || (status != IBV_WC_SUCCESS && schedule_retry(*qp.shared, request, status))) {
        local().waiting.insert(&qp);
        return request.due;
      }
    }
    finish(qp, request, status);
  }
  local().waiting.erase(&qp);
  return kNever;
}

Nanoseconds advance_waiting() {
  Nanoseconds next = kNever;
  const std::set<Qp*>& waiting = local().waiting;
  for (auto qp = waiting.begin(); qp != waiting.end();) next = std::min(next, advance(**qp++));
  return next;
}

}  // namespace emulator
