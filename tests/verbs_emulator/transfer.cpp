// What happens to a work request on the wire and at its responder: checks, copies and receives.
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "events.hpp"
#include "objects.hpp"

namespace emulator {
namespace {

constexpr ibv_wc_status kNoAnswer = IBV_WC_RETRY_EXC_ERR;
constexpr ibv_wc_status kNotReady = IBV_WC_RNR_RETRY_EXC_ERR;
constexpr unsigned kAtomicsForEachPause = 32;

struct Buffers {
  iovec parts[kMaxSge + 1];
  std::size_t count = 0, length = 0;
  void add(const void* address, std::size_t size) {
    parts[count++] = {const_cast<void*>(address), size};
    length += size;
  }
};

Buffers one_buffer(const void* address, std::size_t size) {
  Buffers buffers;
  buffers.add(address, size);
  return buffers;
}

enum class Direction { kRead = SYS_process_vm_readv, kWrite = SYS_process_vm_writev };

// A bare system call, so that a test may forbid the library's wrappers to the code under test.
bool copy(Direction direction, const Process& peer, const Buffers& here, const Buffers& there) {
  return here.length == 0 || syscall(static_cast<long>(direction), peer.pid, here.parts, here.count,
                                     there.parts, there.count, 0) == static_cast<long>(here.length);
}

ibv_wc_status fail(ibv_wc_status status, const char* reason) {
  explain(reason);
  return status;
}

// Where the range lies in its process, or null if the key does not grant it.
void* translate(Handle key, Handle pd, std::uint64_t iova, std::uint64_t length, unsigned access) {
  const Region* region = fabric().regions.find(key);
  const char* fault = nullptr;
  if (region == nullptr) {
    fault = "the key is stale or unknown, or an lkey and an rkey are mixed up";
  } else if (region->pd != pd) {
    fault = "the key is of another protection domain or process";
  } else if (iova < region->iova || length > region->length ||
             iova - region->iova > region->length - length) {
    fault = "the range is outside the key's region";
  } else if ((region->access & access) != access) {
    fault = "the region was not registered for this access";
  } else {
    return reinterpret_cast<void*>(region->address + (iova - region->iova));
  }
  explain(fault);
  return nullptr;
}

bool gather(const ibv_sge* sges, int count, Handle pd, unsigned access, Buffers& buffers) {
  for (const ibv_sge* sge = sges; sge != sges + count; ++sge) {
    if (sge->length == 0) continue;
    const void* address = translate(sge->lkey, pd, sge->addr, sge->length, access);
    if (address == nullptr) return false;
    buffers.add(address, sge->length);
  }
  return true;
}

bool is_receiving(const QueuePair& qp) {
  return qp.attr.qp_state == IBV_QPS_RTR || qp.attr.qp_state == IBV_QPS_RTS;
}

// For XRC, all but the QP come from the SRQ that the request names.
struct Responder {
  QueuePair& qp;
  ReceiveQueue& queue;
  Process& process;
  Handle pd, cq;
};

ibv_wc_status reject(QueuePair& qp, ibv_wc_status status, const char* reason) {
  raise(qp.async, status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
  enter_error_state(qp);
  return fail(status, reason);
}

ibv_wc_status copy_failed(const Responder& responder) {
  if (errno == ESRCH) return kNoAnswer;
  if (errno == EPERM || errno == ENOSYS) die("this system forbids process_vm_writev");
  return reject(responder.qp, IBV_WC_REM_ACCESS_ERR, "registered memory is no longer mapped");
}

Receive take_receive(ReceiveQueue& queue) {
  const Receive receive = queue.entries.pop();
  if (queue.entries.size() < queue.limits.srq_limit) {
    queue.limits.srq_limit = 0;
    raise(queue.async, IBV_EVENT_SRQ_LIMIT_REACHED);
  }
  return receive;
}

void complete_receive(const Responder& responder, const Request& request, ibv_wc wc) {
  const ibv_send_wr& wr = request.wr;
  wc.qp_num = responder.qp.self;
  if (wc.status == IBV_WC_SUCCESS) {
    wc.opcode = is_send(wr.opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    wc.byte_len += request.length;
  }
  if (wc.status == IBV_WC_SUCCESS && wr.opcode != IBV_WR_SEND) {
    wc.imm_data = wr.imm_data;
    wc.wc_flags |= IBV_WC_WITH_IMM;
  }
  complete(responder.cq, {.wc = wc, .hop = request.hop}, (wr.send_flags & IBV_SEND_SOLICITED) != 0);
}

ibv_wc_status deliver(const Responder& responder, const Request& request, const Buffers& data,
                      ibv_wc wc) {
  if (responder.queue.entries.size() == 0 || request.finds_no_receive) return kNotReady;
  const Receive receive = take_receive(responder.queue);
  wc.wr_id = receive.wr_id;
  Buffers room;
  const bool granted =
      gather(receive.sges, receive.sge_count, responder.queue.pd, IBV_ACCESS_LOCAL_WRITE, room);
  if (granted && (room.length < data.length || request.finds_short_receive)) {
    wc.status = fail(IBV_WC_LOC_LEN_ERR, "the receive buffer is too short");
  } else if (!granted || !copy(Direction::kWrite, responder.process, data, room)) {
    if (granted && errno != EFAULT) return copy_failed(responder);
    wc.status = fail(IBV_WC_LOC_PROT_ERR, "the receive buffer is not registered, or not mapped");
  }
  complete_receive(responder, request, wc);
  if (wc.status == IBV_WC_SUCCESS) return IBV_WC_SUCCESS;
  enter_error_state(responder.qp);
  return wc.status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR;
}

bool run_on_target(Process& target, const AtomicOperation& operation, std::uint64_t& old) {
  target.atomic = operation;
  while (sem_trywait(&target.atomic_done) == 0) {  // Left by a requester that was killed.
  }
  sem_post(&target.atomic_asked);
  for (;;) {
    const timespec until = to_timespec(now() + 100 * kMillisecond);
    if (sem_clockwait(&target.atomic_done, CLOCK_MONOTONIC, &until) == 0) break;
    if (!is_alive(target)) return errno = ESRCH, false;
  }
  old = target.atomic_result;
  return true;
}

// Reads, changes and writes back, as an adapter does over its bus. The fabric's lock keeps other
// adapters' atomics out, and nothing keeps the CPU's out. The occasional pause lets a process that
// mixes the two get in between even when it has no core of its own.
bool run_on_adapter(const Process& target, AtomicOperation operation, std::uint64_t& old) {
  static unsigned count = 0;
  std::uint64_t word = 0;
  const Buffers here = one_buffer(&word, sizeof word);
  const Buffers there = one_buffer(reinterpret_cast<void*>(operation.address), sizeof word);
  if (!copy(Direction::kRead, target, here, there)) return false;
  operation.address = reinterpret_cast<std::uintptr_t>(&word);
  old = apply_with_cpu(operation);
  if (++count % kAtomicsForEachPause == 0) usleep(1);
  return copy(Direction::kWrite, target, here, there);
}

bool run_atomic(Process& target, const ibv_send_wr& wr, void* word, const Buffers& result) {
  const AtomicOperation operation{reinterpret_cast<std::uintptr_t>(word), wr.wr.atomic.compare_add,
                                  wr.wr.atomic.swap, wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP};
  std::uint64_t old = 0;
  return (target.runs_atomics ? run_on_target(target, operation, old)
                              : run_on_adapter(target, operation, old)) &&
         copy(Direction::kWrite, *local().process, one_buffer(&old, sizeof old), result);
}

ibv_wc_status access_memory(const Responder& responder, const Request& request,
                            const Buffers& data) {
  const ibv_send_wr& wr = request.wr;
  const bool atomic = is_atomic(wr.opcode);
  const bool notifies = wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  const std::uint64_t address = atomic ? wr.wr.atomic.remote_addr : wr.wr.rdma.remote_addr;
  const Handle key = (atomic ? wr.wr.atomic.rkey : wr.wr.rdma.rkey) ^ kRemoteKeyBit;
  unsigned access = is_write(wr.opcode) ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
  if (atomic) access = IBV_ACCESS_REMOTE_ATOMIC;

  if ((responder.qp.attr.qp_access_flags & access) == 0 ||
      (fetches(wr.opcode) && responder.qp.attr.max_dest_rd_atomic == 0)) {
    return reject(responder.qp, IBV_WC_REM_INV_REQ_ERR, "the responder's QP does not allow this");
  }
  if (atomic && address % 8 != 0) {
    return reject(responder.qp, IBV_WC_REM_INV_REQ_ERR, "the atomic is misaligned");
  }
  if (notifies && responder.queue.entries.size() == 0) return kNotReady;
  void* memory =
      data.length > 0 ? translate(key, responder.pd, address, data.length, access) : nullptr;
  if (data.length > 0 && memory == nullptr) {
    return reject(responder.qp, IBV_WC_REM_ACCESS_ERR, "so the rkey is refused");
  }
  const Direction direction = is_write(wr.opcode) ? Direction::kWrite : Direction::kRead;
  if (atomic ? !run_atomic(responder.process, wr, memory, data)
             : !copy(direction, responder.process, data, one_buffer(memory, data.length))) {
    return copy_failed(responder);
  }
  if (notifies) {
    complete_receive(responder, request, {.wr_id = take_receive(responder.queue).wr_id});
  } else if (access != IBV_ACCESS_REMOTE_READ && responder.process.self != this_process()) {
    reach(responder.process, request.hop);  // It may be watching that memory.
  }
  return IBV_WC_SUCCESS;
}

ibv_wc_status transfer_connected(const QueuePair& from, const Request& request,
                                 const Buffers& data) {
  if (fetches(request.wr.opcode) && from.attr.max_rd_atomic == 0) {
    return fail(IBV_WC_LOC_QP_OP_ERR, "the QP's max_rd_atomic is 0");
  }
  QueuePair* to = responder_of(from);
  if (to == nullptr || request.finds_silence) return kNoAnswer;
  const bool xrc = to->type == IBV_QPT_XRC_RECV;
  ReceiveQueue* queue =
      fabric().receive_queues.find(xrc ? request.wr.qp_type.xrc.remote_srqn : to->receive_queue);
  if (queue == nullptr || queue->xrcd != to->xrcd) {
    return reject(*to, IBV_WC_REM_INV_REQ_ERR, "remote_srqn names no SRQ of the target's domain");
  }
  const Responder responder{*to, *queue, fabric().processes[queue->owner], xrc ? queue->pd : to->pd,
                            xrc ? queue->cq : to->receive_cq};
  if (!is_alive(responder.process)) return kNoAnswer;
  return is_send(request.wr.opcode) ? deliver(responder, request, data, {})
                                    : access_memory(responder, request, data);
}

// Whatever goes wrong, the sender is not told.
void transfer_datagram(const QueuePair& from, const Request& request, const Buffers& data) {
  const Adapter& source = fabric().adapters[from.adapter];
  QueuePair* to = fabric().qps.find(request.wr.wr.ud.remote_qpn);
  if (to == nullptr || to->type != IBV_QPT_UD || !is_receiving(*to) || source.down ||
      to->attr.qkey != request.wr.wr.ud.remote_qkey ||
      !leads_to(request.route, fabric().adapters[to->adapter])) {
    return explain("a datagram is dropped: no such address, QP number or Q_Key");
  }
  if (settings().drop_datagram.strikes() || random_below(100) < settings().lose_datagrams) return;
  ibv_grh header{};
  ibv_wc wc{
      .byte_len = sizeof header, .src_qp = from.self, .slid = source.lid, .sl = request.route.sl};
  if (request.route.is_global) {
    header.sgid = source.gids[request.route.grh.sgid_index];
    header.dgid = request.route.grh.dgid;
    wc.wc_flags = IBV_WC_GRH;
  }
  Buffers packet = one_buffer(&header, sizeof header);
  std::for_each_n(data.parts, data.count,
                  [&](const iovec& part) { packet.add(part.iov_base, part.iov_len); });
  const Responder responder{*to, fabric().receive_queues[to->receive_queue],
                            fabric().processes[to->owner], to->pd, to->receive_cq};
  if (deliver(responder, request, packet, wc) == kNotReady) explain("a datagram finds no receive");
  if (settings().repeat_datagram.strikes()) deliver(responder, request, packet, wc);
}

}  // namespace

QueuePair* responder_of(const QueuePair& from) {
  QueuePair* to = fabric().qps.find(from.attr.dest_qp_num);
  const bool answers = to != nullptr && is_receiving(*to) &&
                       to->type == (from.type == IBV_QPT_RC ? IBV_QPT_RC : IBV_QPT_XRC_RECV) &&
                       to->attr.dest_qp_num == from.self && to->attr.rq_psn == from.attr.sq_psn &&
                       to->attr.path_mtu == from.attr.path_mtu &&
                       leads_to(from.attr.ah_attr, fabric().adapters[to->adapter]) &&
                       leads_to(to->attr.ah_attr, fabric().adapters[from.adapter]);
  return answers ? to : nullptr;
}

std::uint64_t apply_with_cpu(const AtomicOperation& operation) {
  const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(operation.address));
  if (!operation.is_swap) return word.fetch_add(operation.compare_add);
  std::uint64_t old = operation.compare_add;
  word.compare_exchange_strong(old, operation.swap);
  return old;
}

ibv_wc_status transfer(Qp& qp, Request& request) {
  const bool datagram = qp.qp_type == IBV_QPT_UD;
  if (request.length > (datagram ? kMtuBytes : settings().max_message)) {
    return fail(IBV_WC_LOC_LEN_ERR, "the message is longer than the port allows");
  }
  Buffers data;
  if ((request.wr.send_flags & IBV_SEND_INLINE) != 0) {
    data.add(request.inline_data.data(), request.inline_data.size());
  } else if (!gather(request.sges, request.wr.num_sge, qp.shared->pd,
                     fetches(request.wr.opcode) ? IBV_ACCESS_LOCAL_WRITE : 0, data)) {
    return fail(IBV_WC_LOC_PROT_ERR, "so the lkey is refused");
  }
  errno = EFAULT;  // A copy that stops part-way sets none.
  if (!datagram) return transfer_connected(*qp.shared, request, data);
  transfer_datagram(*qp.shared, request, data);
  return IBV_WC_SUCCESS;
}

}  // namespace emulator
