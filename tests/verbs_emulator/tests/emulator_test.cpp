// What Soft-RoCE cannot answer for: XRC, atomics that do not mix, injected failures and counters.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "rig.hpp"
#include "verbs_emulator.h"

namespace verbs_test {
namespace {

class Emulator : public testing::Test, public Rig {
 protected:
  void SetUp() override { ASSERT_TRUE(verbs_emulator_configure("")); }
  void TearDown() override { verbs_emulator_configure(""); }

  static verbs_emulator_counters counters() {
    verbs_emulator_counters read{};
    verbs_emulator_read(&read);
    return read;
  }

  /// Adds to one word from the CPU and the adapter at once, until an update is lost.
  bool loses_updates(int rounds) {
    make_pair();
    const std::atomic_ref word(words[kFar]);
    for (int round = 0; round < rounds; ++round) {
      std::uint64_t added = word.load();
      {
        const std::jthread cpu([&](const std::stop_token& stop) {
          for (; !stop.stop_requested(); ++added) word.fetch_add(1);
        });
        for (int count = 0; count < 100; ++count) run(request(IBV_WR_ATOMIC_FETCH_AND_ADD));
      }
      if (word.load() != added + 100) return true;
    }
    return false;
  }
};

TEST_F(Emulator, AtomicsMixWithTheCpusOnlyOnRequest) {
  EXPECT_TRUE(loses_updates(1000));
  verbs_emulator_configure("atomics_mix=1");
  EXPECT_FALSE(loses_updates(3));
}

TEST_F(Emulator, OnlyPollingEmptiesTheSendQueue) {
  make_pair();
  ibv_send_wr wr = request(IBV_WR_RDMA_WRITE);
  for (int count = 1; count <= kDepth; ++count) {
    wr.send_flags = count == kDepth ? IBV_SEND_SIGNALED : 0;
    ASSERT_EQ(post(requester, wr), 0);
  }
  EXPECT_EQ(post(requester, wr), ENOMEM);
  await(send_cq);
  EXPECT_EQ(run(wr), IBV_WC_SUCCESS);
}

TEST_F(Emulator, CountsTrafficAndRoundTrips) {
  make_pair();
  verbs_emulator_start_counting();
  ibv_wc glance{};
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    post(requester, request(opcode, 16));
    ASSERT_EQ(ibv_poll_cq(send_cq, 1, &glance), 0);
  }
  await(send_cq);
  await(send_cq);
  run(request(IBV_WR_ATOMIC_FETCH_AND_ADD));
  const auto [sent, held] = counters();
  EXPECT_EQ(std::tuple(sent.doorbells, sent.writes, sent.reads, sent.fetch_adds, sent.bytes,
                       sent.round_trips),
            std::tuple(3U, 1U, 1U, 1U, 40U, 2U));
  EXPECT_EQ(std::tuple(held.rc_qps, held.cqs, held.registered_bytes),
            std::tuple(2U, 2U, words.size() * 8));
}

TEST_F(Emulator, ARequestAndItsReplyAreOneRoundTrip) {
  const Peer echo([](Peer& parent) {
    Rig rig;
    rig.requester = rig.make_qp();
    parent.tell(rig.requester->qp_num);
    rig.connect(rig.requester, parent.hear());
    for (;;) {
      rig.post_receive(rig.requester);
      await(rig.receive_cq);
      rig.run(rig.request(IBV_WR_SEND));
    }
  });
  requester = make_qp();
  connect(requester, echo.hear(), {.timeout = 20});
  echo.tell(requester->qp_num);
  for (const unsigned trips : {1U, 3U}) {
    verbs_emulator_start_counting();
    for (unsigned trip = 0; trip < trips; ++trip) {
      post_receive(requester);
      run(request(IBV_WR_SEND));
      await(receive_cq);
    }
    EXPECT_EQ(counters().traffic.round_trips, trips);
  }
}

TEST_F(Emulator, InjectsFailuresOfWorkRequests) {
  const std::tuple<const char*, ibv_wr_opcode, ibv_wc_status> cases[] = {
      {"stale_lkey=2", IBV_WR_RDMA_WRITE, IBV_WC_LOC_PROT_ERR},
      {"stale_rkey=2", IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR},
      {"misaligned_atomic=2", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_REM_INV_REQ_ERR},
      {"short_receive=2", IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR},
      {"empty_srq=2", IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR},
      {"silence=2,patience_ms=5", IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR},
      {"qp_fatal=2", IBV_WR_SEND, IBV_WC_WR_FLUSH_ERR},
      {"device_fatal=2", IBV_WR_SEND, IBV_WC_WR_FLUSH_ERR}};
  for (const auto& [setting, opcode, status] : cases) {
    make_pair({.rnr_retry = 1});
    post_receive(responder);
    post_receive(responder);
    verbs_emulator_configure(setting);
    EXPECT_EQ(run(request(opcode)), IBV_WC_SUCCESS) << setting;
    EXPECT_EQ(run(request(opcode)), status) << setting;
  }
  await_event(IBV_EVENT_QP_FATAL);
  await_event(IBV_EVENT_DEVICE_FATAL);
}

TEST_F(Emulator, InjectsFailuresOfCalls) {
  make_pair({}, make_srq());
  verbs_emulator_configure(
      "fail_reg_mr=2,fail_create_qp=1+,fail_modify_qp=1,full_send_queue=1,cq_overrun=1");
  make_mr(pd, 0);
  EXPECT_THROW(make_mr(pd, 0), std::system_error);
  make_mr(pd, 0);
  EXPECT_THROW(make_qp(), std::system_error);
  EXPECT_THROW(make_qp(), std::system_error);
  ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
  EXPECT_EQ(ibv_modify_qp(responder, &error, IBV_QP_STATE), EINVAL);
  EXPECT_EQ(ibv_modify_qp(responder, &error, IBV_QP_STATE), 0);
  EXPECT_EQ(await_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, responder);
  EXPECT_EQ(post(requester, request(IBV_WR_SEND)), ENOMEM);
  EXPECT_EQ(post(requester, request(IBV_WR_SEND)), 0);
  await_event(IBV_EVENT_CQ_ERR);
  EXPECT_DEATH(verbs_emulator_configure("no_such=1"), "no_such=1");
}

TEST_F(Emulator, APortGoesDown) {
  const Peer peer([](Peer& parent) {
    verbs_emulator_configure("roce=1,port_error=1,patience_ms=5");  // A port of its own.
    Rig rig;
    rig.make_pair();
    parent.tell(rig.run(rig.request(IBV_WR_RDMA_WRITE)));
    parent.tell(rig.await_event(IBV_EVENT_PORT_ERR).element.port_num);
  });
  EXPECT_EQ(peer.hear(), IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(peer.hear(), 1U);
}

TEST_F(Emulator, DropsAndRepeatsDatagrams) {
  requester = make_datagram_qp();
  for (int count = 0; count < 3; ++count) post_receive(requester, 64);
  ibv_send_wr wr = request(IBV_WR_SEND);
  wr.wr.ud = {make_ah(), requester->qp_num, kQkey};
  verbs_emulator_configure("drop_datagram=1,repeat_datagram=1");
  run(wr);
  EXPECT_TRUE(is_empty(receive_cq));
  run(wr);
  ibv_wc wcs[3];
  EXPECT_EQ(ibv_poll_cq(receive_cq, 3, wcs), 2);
}

TEST_F(Emulator, OnlyTheSameJobIsWithinReach) {
  // Such a death test runs this program anew, and so chooses its job anew.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  requester = make_datagram_qp();
  post_receive(requester, 64);
  setenv("TEST_QP", std::to_string(requester->qp_num).c_str(), 0);
  ibv_send_wr wr = request(IBV_WR_SEND);
  wr.wr.ud = {make_ah(), static_cast<std::uint32_t>(std::stoul(std::getenv("TEST_QP"))), kQkey};
  setenv("VERBS_EMULATOR_JOB", std::to_string(getpid()).c_str(), 1);
  EXPECT_EXIT(_exit(run(wr)), testing::ExitedWithCode(IBV_WC_SUCCESS), "");
  EXPECT_TRUE(is_empty(receive_cq));
  unsetenv("VERBS_EMULATOR_JOB");
  EXPECT_EXIT(_exit(run(wr)), testing::ExitedWithCode(IBV_WC_SUCCESS), "");
  EXPECT_FALSE(is_empty(receive_cq));
}

class Xrc : public Emulator {
 protected:
  ~Xrc() override { close(file); }

  static ibv_xrcd* open_domain(const Rig& rig, int fd, int flags) {
    ibv_xrcd_init_attr init{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
    return ibv_open_xrcd(rig.context, &init);
  }

  static ibv_xrcd* join_domain(Rig& rig, int fd) {
    return rig.keep(open_domain(rig, fd, O_CREAT), ibv_close_xrcd);
  }

  /// With one receive posted. Returns its number.
  static std::uint32_t make_queue(Rig& rig, ibv_xrcd* in, ibv_cq* cq) {
    ibv_srq_init_attr_ex init{nullptr,
                              {kDepth, 1},
                              IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                  IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                              IBV_SRQT_XRC,
                              rig.pd,
                              in,
                              cq};
    ibv_srq* srq = rig.keep(ibv_create_srq_ex(rig.context, &init), ibv_destroy_srq);
    rig.post_receive(srq);
    std::uint32_t number = 0;
    ibv_get_srq_num(srq, &number);
    return number;
  }

  static ibv_qp* create_target(const Rig& rig, ibv_xrcd* in) {
    ibv_qp_init_attr_ex init{
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = in};
    return ibv_create_qp_ex(rig.context, &init);
  }

  ibv_qp* open_target(std::uint32_t number, ibv_xrcd* in) {
    ibv_qp_open_attr attr{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                          number, in, nullptr, IBV_QPT_XRC_RECV};
    return ibv_open_qp(context, &attr);
  }

  void make_xrc_pair() {
    requester = make_qp(IBV_QPT_XRC_SEND);
    responder = keep(create_target(*this, domain), ibv_destroy_qp);
    connect(requester, responder->qp_num);
    connect(responder, requester->qp_num);
  }

  ibv_wc_status run_via(std::uint32_t srq_number, ibv_send_wr wr) {
    wr.qp_type.xrc.remote_srqn = srq_number;
    return run(wr);
  }

  int file = memfd_create("xrc", 0);
  ibv_xrcd* domain = join_domain(*this, file);
};

TEST_F(Xrc, ADomainBelongsToAnInodeUntilItsLastClose) {
  EXPECT_EQ(open_domain(*this, file, O_CREAT | O_EXCL), nullptr);
  EXPECT_EQ(open_domain(*this, -1, 0), nullptr);
  const int other = memfd_create("other", 0);
  EXPECT_EQ(ibv_close_xrcd(open_domain(*this, other, O_CREAT | O_EXCL)), 0);
  EXPECT_EQ(open_domain(*this, other, 0), nullptr);
  verbs_emulator_configure("xrcd_race=1");
  EXPECT_EQ(open_domain(*this, other, O_CREAT | O_EXCL), nullptr);
  EXPECT_EQ(ibv_close_xrcd(open_domain(*this, other, 0)), 0);
  close(other);
  EXPECT_THROW(make_queue(*this, domain, nullptr), std::system_error);
  make_queue(*this, domain, receive_cq);
  EXPECT_EQ(ibv_close_xrcd(domain), EBUSY);
}

TEST_F(Xrc, EveryRequestNamesAQueueOfTheDomain) {
  const std::uint32_t own = make_queue(*this, domain, receive_cq);
  const std::uint32_t foreign = make_queue(*this, join_domain(*this, -1), receive_cq);
  for (const auto opcode :
       {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    for (const std::uint32_t number : {own, foreign, 0U}) {
      make_xrc_pair();
      EXPECT_EQ(run_via(number, request(opcode)),
                number == own ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR);
    }
  }
  make_xrc_pair();
  EXPECT_EQ(post(responder, request(IBV_WR_SEND)), EINVAL);
  EXPECT_THROW(post_receive(requester), std::runtime_error);
  verbs_emulator_configure("wrong_srqn=1");
  EXPECT_EQ(run_via(own, request(IBV_WR_RDMA_WRITE)), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Xrc, OneTargetReachesEachProcessWithThatProcesssKeys) {
  const Peer neighbour([&](Peer& parent) {
    Rig rig;
    parent.tell(make_queue(rig, join_domain(rig, file), rig.receive_cq));
    await(rig.receive_cq);
    parent.tell(rig.words[kFar]);
    parent.hear();
  });
  const std::uint32_t theirs = neighbour.hear();
  make_xrc_pair();
  words[0] = 42;
  ASSERT_EQ(run_via(theirs, request(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_EQ(neighbour.hear(), 42U);
  EXPECT_EQ(run_via(make_queue(*this, domain, receive_cq), request(IBV_WR_RDMA_WRITE)),
            IBV_WC_SUCCESS);
  EXPECT_EQ(run_via(theirs, request(IBV_WR_RDMA_WRITE)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Xrc, ATargetOutlivesItsCreatorUntilItsLastReference) {
  requester = make_qp(IBV_QPT_XRC_SEND);
  Peer creator([&, initiator = requester->qp_num](Peer& parent) {
    Rig rig;
    ibv_qp* target = create_target(rig, join_domain(rig, file));
    rig.connect(target, initiator);
    parent.tell(target->qp_num);
    parent.hear();
  });
  const std::uint32_t number = creator.hear();
  connect(requester, number, {.timeout = 8});
  EXPECT_EQ(open_target(number, join_domain(*this, -1)), nullptr);
  ibv_qp* reference = open_target(number, domain);
  ASSERT_NE(reference, nullptr);
  creator.kill();
  EXPECT_EQ(ibv_destroy_qp(open_target(number, domain)), 0);
  const std::uint32_t queue = make_queue(*this, domain, receive_cq);
  EXPECT_EQ(run_via(queue, request(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_destroy_qp(reference), 0);
  EXPECT_EQ(open_target(number, domain), nullptr);
  EXPECT_EQ(run_via(queue, request(IBV_WR_RDMA_WRITE)), IBV_WC_RETRY_EXC_ERR);
}

}  // namespace
}  // namespace verbs_test
