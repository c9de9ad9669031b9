// What the emulator and Soft-RoCE must agree on.
#include <fcntl.h>
#include <sys/mman.h>

#include <numeric>

#include "rig.hpp"

namespace verbs_test {
namespace {

class Verbs : public testing::Test, public Rig {};

TEST_F(Verbs, SendGathersAndCarriesImmediateData) {
  make_pair();
  post_receive(responder, 64, 7);
  words[0] = 11;
  words[5] = 22;
  ibv_send_wr wr = request(IBV_WR_SEND_WITH_IMM);
  ibv_sge parts[2] = {sge, {sge.addr + 40, 8, sge.lkey}};
  wr.sg_list = parts;
  wr.num_sge = 2;
  wr.imm_data = 99;
  ASSERT_EQ(run(wr), IBV_WC_SUCCESS);
  const ibv_wc wc = await(receive_cq);
  EXPECT_EQ(std::tuple(wc.wr_id, wc.opcode, wc.byte_len, wc.imm_data, wc.qp_num),
            std::tuple(7U, IBV_WC_RECV, 16U, 99U, responder->qp_num));
  EXPECT_NE(wc.wc_flags & IBV_WC_WITH_IMM, 0U);
  EXPECT_EQ(std::pair(words[kFar], words[kFar + 1]), std::pair(11UL, 22UL));
}

TEST_F(Verbs, InlineDataIsCopiedAtOnceAndNeedsNoKey) {
  make_pair();
  std::uint64_t value = 5;
  ibv_send_wr wr = request(IBV_WR_SEND);
  wr.send_flags |= IBV_SEND_INLINE;
  sge = {reinterpret_cast<std::uintptr_t>(&value), 8, 0};
  ASSERT_EQ(post(requester, wr), 0);
  value = 6;
  EXPECT_TRUE(is_empty(send_cq));  // It waits for a receive.
  post_receive(responder);
  EXPECT_EQ(await(receive_cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(words[kFar], 5U);
  sge = {reinterpret_cast<std::uintptr_t>(words.data()), 4096, 0};
  EXPECT_NE(post(requester, wr), 0);
}

TEST_F(Verbs, ReadSeesAnEarlierUnsignaledWrite) {
  make_pair();
  std::iota(words.begin(), words.begin() + 1024, 1);
  ibv_send_wr write = request(IBV_WR_RDMA_WRITE, 8192);
  write.send_flags = 0;
  ASSERT_EQ(post(requester, write), 0);
  const ibv_send_wr read = request(IBV_WR_RDMA_READ, 8192);
  sge.addr += 8192;
  ASSERT_EQ(post(requester, read), 0);
  EXPECT_EQ(await(send_cq).opcode, IBV_WC_RDMA_READ);
  EXPECT_TRUE(std::equal(&words[0], &words[1024], &words[1024]));
  EXPECT_TRUE(is_empty(receive_cq));
}

TEST_F(Verbs, WriteWithImmediateConsumesAReceive) {
  make_pair();
  post_receive(responder, 0);
  ASSERT_EQ(run(request(IBV_WR_RDMA_WRITE_WITH_IMM, 24)), IBV_WC_SUCCESS);
  const ibv_wc wc = await(receive_cq);
  EXPECT_EQ(std::pair(wc.opcode, wc.byte_len), std::pair(IBV_WC_RECV_RDMA_WITH_IMM, 24U));
}

TEST_F(Verbs, EmptyReadAndWriteNeedNoKey) {
  make_pair();
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}) {
    EXPECT_EQ(run({.opcode = opcode, .send_flags = IBV_SEND_SIGNALED}), IBV_WC_SUCCESS);
  }
}

TEST_F(Verbs, AtomicsReturnTheOldValue) {
  make_pair();
  words[kFar] = 40;
  ASSERT_EQ(run(request(IBV_WR_ATOMIC_FETCH_AND_ADD)), IBV_WC_SUCCESS);
  EXPECT_EQ(std::pair(words[0], words[kFar]), std::pair(40UL, 41UL));
  ibv_send_wr swap = request(IBV_WR_ATOMIC_CMP_AND_SWP);
  swap.wr.atomic.swap = 7;
  ASSERT_EQ(run(swap), IBV_WC_SUCCESS);
  EXPECT_EQ(std::pair(words[0], words[kFar]), std::pair(41UL, 41UL));
  swap.wr.atomic.compare_add = 41;
  ASSERT_EQ(run(swap), IBV_WC_SUCCESS);
  EXPECT_EQ(words[kFar], 7U);
  swap.wr.atomic.remote_addr += 4;
  // Soft-RoCE refuses it when it is posted.
  EXPECT_TRUE(post(requester, swap) != 0 || await(send_cq).status == IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Verbs, RemoteAccessNeedsTheRightKeyRangeAndRights) {
  ibv_mr* stale = ibv_reg_mr(pd, words.data(), words.size() * 8, kAllAccess);
  const std::uint32_t stale_key = stale->rkey;
  ibv_dereg_mr(stale);
  words[0] = 1;
  for (const std::uint32_t key : {stale_key, make_mr(make_pd(), kAllAccess)->rkey,
                                  make_mr(pd, IBV_ACCESS_REMOTE_READ)->rkey, mr->rkey}) {
    make_pair();
    ibv_send_wr wr = request(IBV_WR_RDMA_WRITE);
    wr.wr.rdma.rkey = key;
    if (key == mr->rkey) wr.wr.rdma.remote_addr += 8 * kFar - 4;
    EXPECT_EQ(run(wr), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(state_of(requester), IBV_QPS_ERR);
    EXPECT_EQ(words[kFar], 0U);
  }
  make_pair({.access = IBV_ACCESS_REMOTE_READ});
  EXPECT_EQ(run(request(IBV_WR_RDMA_WRITE)), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Verbs, ABadLocalKeyFailsEvenUnsignaledAndFlushesWhatFollows) {
  make_pair();
  post_receive(requester, 8, 3);
  ibv_send_wr wr = request(IBV_WR_RDMA_WRITE);
  wr.send_flags = 0;
  sge.lkey = make_mr(make_pd(), kAllAccess)->lkey;
  EXPECT_NE(run(wr), IBV_WC_SUCCESS);  // Soft-RoCE reports it as flushed.
  EXPECT_EQ(run(request(IBV_WR_RDMA_WRITE)), IBV_WC_WR_FLUSH_ERR);
  const ibv_wc flushed = await(receive_cq);
  EXPECT_EQ(std::pair(flushed.wr_id, flushed.status), std::pair(3UL, IBV_WC_WR_FLUSH_ERR));
}

TEST_F(Verbs, AShortReceiveFailsBothSides) {
  make_pair();
  post_receive(responder, 8);
  EXPECT_NE(run(request(IBV_WR_SEND, 16)), IBV_WC_SUCCESS);
  EXPECT_NE(await(receive_cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(words[kFar + 1], 0U);
}

TEST_F(Verbs, RetriesRunOut) {
  make_pair({.rnr_retry = 2}, make_srq());
  EXPECT_EQ(run(request(IBV_WR_SEND)), IBV_WC_RNR_RETRY_EXC_ERR);
  requester = make_qp();
  connect(requester, make_qp()->qp_num, {.timeout = 8});
  EXPECT_EQ(run(request(IBV_WR_SEND)), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Verbs, ARequestWaitsForAResponderThatIsLate) {
  requester = make_qp();
  responder = make_qp();
  connect(requester, responder->qp_num, {.timeout = 17});
  ASSERT_EQ(post(requester, request(IBV_WR_RDMA_WRITE)), 0);
  EXPECT_TRUE(is_empty(send_cq));
  connect(responder, requester->qp_num);
  EXPECT_EQ(await(send_cq).status, IBV_WC_SUCCESS);
}

TEST_F(Verbs, AFullSendQueueNamesTheFirstRequestLeftOut) {
  make_pair();
  std::vector<ibv_send_wr> list(kDepth + 3, request(IBV_WR_SEND));
  for (std::size_t index = 1; index < list.size(); ++index) list[index - 1].next = &list[index];
  ibv_send_wr* bad = nullptr;
  EXPECT_NE(ibv_post_send(requester, list.data(), &bad), 0);
  EXPECT_EQ(bad, &list[kDepth]);
}

TEST_F(Verbs, AWrongTransitionChangesNothing) {
  ibv_qp* qp = make_qp();
  constexpr int kMask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .port_num = 1};
  EXPECT_EQ(ibv_modify_qp(qp, &attr, kMask & ~IBV_QP_PORT), EINVAL);
  EXPECT_EQ(ibv_modify_qp(qp, &attr, kMask | IBV_QP_SQ_PSN), EINVAL);
  attr.port_num = 9;
  EXPECT_EQ(ibv_modify_qp(qp, &attr, kMask), EINVAL);
  attr.qp_state = IBV_QPS_RTS;
  EXPECT_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE), EINVAL);
  EXPECT_EQ(state_of(qp), IBV_QPS_RESET);
  EXPECT_NE(post(qp, request(IBV_WR_SEND)), 0);
}

TEST_F(Verbs, ObjectsInUseCannotBeDestroyed) {
  ibv_srq* srq = make_srq();
  make_pair({}, srq);
  EXPECT_EQ(ibv_destroy_srq(srq), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(send_cq), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(pd), EBUSY);
  EXPECT_EQ(ibv_destroy_comp_channel(channel), EBUSY);
}

TEST_F(Verbs, RegistrationChecksRightsAndMapping) {
  EXPECT_EQ(ibv_reg_mr(pd, words.data(), 8, IBV_ACCESS_REMOTE_WRITE), nullptr);
  EXPECT_EQ(errno, EINVAL);
  void* page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_EQ(ibv_reg_mr(pd, page, 4096, kAllAccess), nullptr);
  EXPECT_EQ(errno, EFAULT);
  EXPECT_EQ(ibv_dereg_mr(ibv_reg_mr(pd, page, 4096, IBV_ACCESS_REMOTE_READ)), 0);
  munmap(page, 4096);
  EXPECT_EQ(ibv_reg_mr(pd, page, 4096, 0), nullptr);
}

TEST_F(Verbs, ASharedQueueServesInOrderAndReportsItsLimitOnce) {
  ibv_srq* srq = make_srq();
  for (int id = 0; id < 5; ++id) post_receive(srq, id);
  ibv_srq_attr limit{.srq_limit = 3};
  ASSERT_EQ(ibv_modify_srq(srq, &limit, IBV_SRQ_LIMIT), 0);
  for (std::uint64_t id = 0; id < 5; ++id) {
    make_pair({}, srq);
    ASSERT_EQ(run(request(IBV_WR_SEND)), IBV_WC_SUCCESS);
    const ibv_wc wc = await(receive_cq);
    EXPECT_EQ(std::pair(wc.wr_id, wc.qp_num), std::pair(id, responder->qp_num));
    if (id == 2) {
      EXPECT_EQ(await_event(IBV_EVENT_SRQ_LIMIT_REACHED).element.srq, srq);
    }
    EXPECT_FALSE(is_readable(context->async_fd, 0));
  }
}

TEST_F(Verbs, AnArmedQueueNotifiesOnce) {
  make_pair();
  for (int count = 0; count < 3; ++count) post_receive(responder);
  ASSERT_EQ(ibv_req_notify_cq(receive_cq, 1), 0);
  ibv_send_wr wr = request(IBV_WR_SEND);
  ASSERT_EQ(run(wr), IBV_WC_SUCCESS);
  EXPECT_FALSE(is_readable(channel->fd, 10));
  wr.send_flags |= IBV_SEND_SOLICITED;
  ASSERT_EQ(run(wr), IBV_WC_SUCCESS);
  ASSERT_EQ(run(wr), IBV_WC_SUCCESS);
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(channel, &cq, &cq_context), 0);
  ibv_ack_cq_events(cq, 1);
  EXPECT_EQ(cq, receive_cq);
  EXPECT_EQ(cq_context, static_cast<Rig*>(this));
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  EXPECT_EQ(ibv_get_cq_event(channel, &cq, &cq_context), -1);
  EXPECT_EQ(errno, EAGAIN);
}

TEST_F(Verbs, AnOverrunQueueRaisesAnEvent) {
  send_cq = make_cq(1);
  make_pair();
  for (int count = 0; count <= send_cq->cqe; ++count) post(requester, request(IBV_WR_RDMA_WRITE));
  EXPECT_EQ(await_event(IBV_EVENT_CQ_ERR).element.cq, send_cq);
}

TEST_F(Verbs, ADatagramFollowsItsHeaderAndCanBeAnswered) {
  requester = make_datagram_qp();
  responder = make_datagram_qp();
  post_receive(responder, 64);
  ibv_send_wr wr = request(IBV_WR_SEND);
  wr.wr.ud = {make_ah(), responder->qp_num, kQkey + 1};
  words[0] = 42;
  ASSERT_EQ(run(wr), IBV_WC_SUCCESS);
  EXPECT_TRUE(is_empty(receive_cq));
  wr.wr.ud.remote_qkey = kQkey;
  ASSERT_EQ(run(wr), IBV_WC_SUCCESS);
  ibv_wc wc = await(receive_cq);
  EXPECT_EQ(std::tuple(wc.byte_len, wc.src_qp, words[kFar + 5]),
            std::tuple(48U, requester->qp_num, 42U));
  auto* header = reinterpret_cast<ibv_grh*>(&words[kFar]);
  wr.wr.ud = {keep(ibv_create_ah_from_wc(pd, &wc, header, 1), ibv_destroy_ah), wc.src_qp, kQkey};
  post_receive(requester, 64);
  ASSERT_EQ(post(responder, wr), 0);
  EXPECT_EQ(await(receive_cq).qp_num, requester->qp_num);
}

TEST_F(Verbs, AnotherProcessIsServedWhileItSleepsAndMissedWhenItDies) {
  Peer peer([](Peer& parent) {
    Rig rig;
    ibv_qp* qp = rig.make_qp();
    parent.tell(qp->qp_num);
    rig.connect(qp, parent.hear());
    rig.words[kFar] = 40;
    rig.post_receive(qp);
    ibv_req_notify_cq(rig.receive_cq, 0);
    parent.tell(reinterpret_cast<std::uintptr_t>(&rig.words[kFar]));
    parent.tell(rig.mr->rkey);
    parent.tell(is_readable(rig.channel->fd) ? rig.words[kFar] : 0);
    parent.hear();
  });
  requester = make_qp();
  connect(requester, peer.hear(), {.timeout = 15});
  peer.tell(requester->qp_num);
  ibv_send_wr add = request(IBV_WR_ATOMIC_FETCH_AND_ADD);
  add.wr.atomic.remote_addr = peer.hear();
  add.wr.atomic.rkey = peer.hear();
  ASSERT_EQ(run(add), IBV_WC_SUCCESS);
  ASSERT_EQ(run(add), IBV_WC_SUCCESS);
  ASSERT_EQ(run(request(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_EQ(peer.hear(), 41U);
  peer.kill();
  ASSERT_EQ(post(requester, add), 0);
  EXPECT_EQ(run(add), IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(await(send_cq).status, IBV_WC_WR_FLUSH_ERR);
}

}  // namespace
}  // namespace verbs_test
