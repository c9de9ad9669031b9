// A device with registered memory and queues, for tests that connect it to itself or to a fork.
#pragma once

#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <system_error>
#include <vector>

namespace verbs_test {

constexpr unsigned kRemoteAccess =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
constexpr unsigned kAllAccess = IBV_ACCESS_LOCAL_WRITE | kRemoteAccess;
constexpr int kDepth = 15;  // Soft-RoCE rounds depths up to a power of two, less one.
constexpr std::uint32_t kQkey = 0x1234;

/// Waits long enough for an emulated CPU on a loaded machine.
constexpr int kPatienceMs = 20'000;
bool is_readable(int fd, int timeout_ms = kPatienceMs);

struct Link {
  std::uint8_t rnr_retry = 7;
  std::uint8_t timeout = 16;
  unsigned access = kRemoteAccess;
};

/// Every helper throws where verbs refuses, and the destructor frees all that they made.
class Rig {
 public:
  explicit Rig(ibv_context* borrowed = nullptr);
  ~Rig();
  Rig(const Rig&) = delete;

  ibv_pd* make_pd();
  ibv_mr* make_mr(ibv_pd* domain, unsigned access);
  ibv_cq* make_cq(int entries, ibv_comp_channel* events = nullptr);
  ibv_srq* make_srq();
  ibv_qp_init_attr qp_attributes(ibv_qp_type type, ibv_srq* srq = nullptr) const;
  ibv_qp* make_qp(ibv_qp_type type = IBV_QPT_RC, ibv_srq* srq = nullptr);
  ibv_qp* make_datagram_qp();
  ibv_ah* make_ah();
  void connect(ibv_qp* qp, std::uint32_t peer, const Link& link = {}) const;
  /// Makes `requester` and `responder`, and connects them.
  void make_pair(const Link& link = {}, ibv_srq* srq = nullptr);

  /// A signaled request from words[0], and to words[kFar] if it names remote memory.
  ibv_send_wr request(ibv_wr_opcode opcode, std::uint32_t bytes = 8);
  static int post(ibv_qp* qp, ibv_send_wr wr);
  /// Posts on `requester`, and returns the status of the next send completion.
  ibv_wc_status run(const ibv_send_wr& wr);
  /// Into words[kFar].
  void post_receive(ibv_qp* qp, std::uint32_t bytes = 8, std::uint64_t id = 0);
  void post_receive(ibv_srq* srq, std::uint64_t id = 0);
  static ibv_wc await(ibv_cq* cq);
  static bool is_empty(ibv_cq* cq);
  ibv_async_event await_event(ibv_event_type type) const;
  static ibv_qp_state state_of(ibv_qp* qp);

  template <class T>
  T* keep(T* object, int (*destroy)(T*)) {
    if (object == nullptr) throw std::system_error(errno, std::generic_category());
    cleanups_.emplace_back([=] { EXPECT_EQ(destroy(object), 0); });
    return object;
  }

  static constexpr int kFar = 4096;
  std::vector<std::uint64_t> words = std::vector<std::uint64_t>(2UL * kFar);
  ibv_context* context;
  ibv_ah_attr route{};
  ibv_pd* pd;
  ibv_mr* mr;
  ibv_comp_channel* channel;
  ibv_cq *send_cq, *receive_cq;
  ibv_qp *requester = nullptr, *responder = nullptr;
  ibv_sge sge{};  ///< Of the latest request.

 private:
  std::vector<std::function<void()>> cleanups_;
};

/// A forked process, and a line to it.
class Peer {
 public:
  explicit Peer(const std::function<void(Peer&)>& body);
  ~Peer() { kill(); }
  Peer(const Peer&) = delete;
  void tell(std::uint64_t word) const;
  std::uint64_t hear() const;
  void kill();

 private:
  int pid_;
  int line_;
};

}  // namespace verbs_test
