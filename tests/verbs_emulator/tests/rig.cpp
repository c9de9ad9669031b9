#include "rig.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace verbs_test {
namespace {

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

ibv_context* open_first_device() {
  ibv_device** devices = ibv_get_device_list(nullptr);
  require(devices != nullptr && devices[0] != nullptr, "no verbs device");
  ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  return context;
}

void modify(ibv_qp* qp, ibv_qp_attr& attr, ibv_qp_state state, int mask) {
  attr.qp_state = state;
  require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
}

}  // namespace

bool is_readable(int fd, int timeout_ms) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return poll(&wanted, 1, timeout_ms) == 1;
}

Rig::Rig(ibv_context* borrowed) {
  context = borrowed != nullptr ? borrowed : keep(open_first_device(), ibv_close_device);
  ibv_port_attr port{};
  require(ibv_query_port(context, 1, &port) == 0, "ibv_query_port");
  route = {
      .dlid = port.lid, .is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET, .port_num = 1};
  if (route.is_global) {
    route.grh = {.sgid_index = 1, .hop_limit = 1};
    require(ibv_query_gid(context, 1, 1, &route.grh.dgid) == 0, "ibv_query_gid");
  }
  pd = make_pd();
  mr = make_mr(pd, kAllAccess);
  channel = keep(ibv_create_comp_channel(context), ibv_destroy_comp_channel);
  send_cq = make_cq(64);
  receive_cq = make_cq(64, channel);
}

Rig::~Rig() {
  for (; !cleanups_.empty(); cleanups_.pop_back()) cleanups_.back()();
}

ibv_pd* Rig::make_pd() { return keep(ibv_alloc_pd(context), ibv_dealloc_pd); }

ibv_mr* Rig::make_mr(ibv_pd* domain, unsigned access) {
  return keep(ibv_reg_mr(domain, words.data(), words.size() * 8, access), ibv_dereg_mr);
}

ibv_cq* Rig::make_cq(int entries, ibv_comp_channel* events) {
  return keep(ibv_create_cq(context, entries, this, events, 0), ibv_destroy_cq);
}

ibv_srq* Rig::make_srq() {
  ibv_srq_init_attr init{.attr = {.max_wr = kDepth, .max_sge = 1}};
  return keep(ibv_create_srq(pd, &init), ibv_destroy_srq);
}

ibv_qp_init_attr Rig::qp_attributes(ibv_qp_type type, ibv_srq* srq) const {
  return {nullptr, send_cq, receive_cq, srq, {kDepth, kDepth, 2, 2, 64}, type};
}

ibv_qp* Rig::make_qp(ibv_qp_type type, ibv_srq* srq) {
  ibv_qp_init_attr init = qp_attributes(type, srq);
  return keep(ibv_create_qp(pd, &init), ibv_destroy_qp);
}

ibv_qp* Rig::make_datagram_qp() {
  ibv_qp* qp = make_qp(IBV_QPT_UD);
  ibv_qp_attr attr{.qkey = kQkey, .port_num = 1};
  modify(qp, attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  modify(qp, attr, IBV_QPS_RTR, 0);
  modify(qp, attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
  return qp;
}

ibv_ah* Rig::make_ah() { return keep(ibv_create_ah(pd, &route), ibv_destroy_ah); }

void Rig::connect(ibv_qp* qp, std::uint32_t peer, const Link& link) const {
  ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                   .dest_qp_num = peer,
                   .qp_access_flags = link.access,
                   .ah_attr = route,
                   .max_rd_atomic = 4,
                   .max_dest_rd_atomic = 4,
                   .min_rnr_timer = 12,
                   .port_num = 1,
                   .timeout = link.timeout,
                   .retry_cnt = 6,
                   .rnr_retry = link.rnr_retry};
  const int responding =
      qp->qp_type == IBV_QPT_XRC_SEND ? 0 : IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  modify(qp, attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  modify(qp, attr, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | responding);
  if (qp->qp_type == IBV_QPT_XRC_RECV) return;
  modify(qp, attr, IBV_QPS_RTS,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC);
}

void Rig::make_pair(const Link& link, ibv_srq* srq) {
  requester = make_qp();
  responder = make_qp(IBV_QPT_RC, srq);
  connect(requester, responder->qp_num, link);
  connect(responder, requester->qp_num, link);
}

ibv_send_wr Rig::request(ibv_wr_opcode opcode, std::uint32_t bytes) {
  sge = {reinterpret_cast<std::uintptr_t>(words.data()), bytes, mr->lkey};
  ibv_send_wr wr{.sg_list = &sge, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
  const auto far = reinterpret_cast<std::uintptr_t>(&words[kFar]);
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    wr.wr.atomic = {.remote_addr = far, .compare_add = 1, .rkey = mr->rkey};
  } else {
    wr.wr.rdma = {far, mr->rkey};
  }
  return wr;
}

int Rig::post(ibv_qp* qp, ibv_send_wr wr) {
  ibv_send_wr* bad = nullptr;
  return ibv_post_send(qp, &wr, &bad);
}

ibv_wc_status Rig::run(const ibv_send_wr& wr) {
  require(post(requester, wr) == 0, "ibv_post_send");
  return await(send_cq).status;
}

void Rig::post_receive(ibv_qp* qp, std::uint32_t bytes, std::uint64_t id) {
  ibv_sge room{reinterpret_cast<std::uintptr_t>(&words[kFar]), bytes, mr->lkey};
  ibv_recv_wr wr{id, nullptr, &room, 1}, *bad = nullptr;
  require(ibv_post_recv(qp, &wr, &bad) == 0, "ibv_post_recv");
}

void Rig::post_receive(ibv_srq* srq, std::uint64_t id) {
  ibv_sge room{reinterpret_cast<std::uintptr_t>(&words[kFar]), 8, mr->lkey};
  ibv_recv_wr wr{id, nullptr, &room, 1}, *bad = nullptr;
  require(ibv_post_srq_recv(srq, &wr, &bad) == 0, "ibv_post_srq_recv");
}

ibv_wc Rig::await(ibv_cq* cq) {
  ibv_wc wc{};
  for (int polls = 0; ibv_poll_cq(cq, 1, &wc) != 1; ++polls) {
    require(polls < kPatienceMs * 5, "no completion");
    usleep(200);
  }
  return wc;
}

bool Rig::is_empty(ibv_cq* cq) {
  usleep(20'000);
  ibv_wc wc{};
  return ibv_poll_cq(cq, 1, &wc) == 0;
}

ibv_async_event Rig::await_event(ibv_event_type type) const {
  ibv_async_event event{};
  do {
    require(is_readable(context->async_fd) && ibv_get_async_event(context, &event) == 0,
            "no event");
    ibv_ack_async_event(&event);
  } while (event.event_type != type);
  return event;
}

ibv_qp_state Rig::state_of(ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  require(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0, "ibv_query_qp");
  return attr.qp_state;
}

Peer::Peer(const std::function<void(Peer&)>& body) {
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "socketpair");
  pid_ = fork();
  require(pid_ >= 0, "fork");
  line_ = ends[pid_ == 0 ? 0 : 1];
  close(ends[pid_ == 0 ? 1 : 0]);
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(*this);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "in the peer: %s\n", error.what());
  }
  _exit(0);
}

void Peer::tell(std::uint64_t word) const {
  require(send(line_, &word, sizeof word, MSG_NOSIGNAL) == sizeof word, "the peer is gone");
}

std::uint64_t Peer::hear() const {
  std::uint64_t word = 0;
  require(is_readable(line_) && read(line_, &word, sizeof word) == sizeof word,
          "the peer is silent");
  return word;
}

void Peer::kill() {
  if (pid_ <= 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  close(line_);
  pid_ = 0;
}

}  // namespace verbs_test
