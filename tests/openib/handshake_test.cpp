// The connection state machines on a model of a network that loses, repeats and reorders.
#include "btl_openib/handshake.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <random>
#include <set>
#include <thread>

#include "btl_openib/failure.hpp"

namespace godwit::openib {
namespace {

using namespace std::chrono_literals;

constexpr unsigned ranks_per_node = 3;
constexpr unsigned retries = 60;

ProcessId id(unsigned rank) { return ProcessId{rank + 100}; }
unsigned rank_of(ProcessId process) { return static_cast<unsigned>(process) - 100; }

Card card_of(unsigned rank) {
  return {.port = {.handshake_qp = rank}, .xrc_domain = rank / ranks_per_node};
}

struct ModelQp {
  Role role;
  unsigned owner;
  QpNumber joined_to = 0;
  std::set<unsigned> holders;
};

/// Everything in it is under its mutex while threads run.
struct Network {
  std::mutex mutex;
  std::vector<std::pair<unsigned, Packet>> in_flight;
  std::deque<ModelQp> qps{ModelQp{}};  // By number; there is no QP 0.
};

class Process final : Fabric, Client {
 public:
  Process(Network& network, unsigned rank, bool xrc) : network_{network}, rank_{rank} {
    const Handshake::Setup setup{id(rank), card_of(rank).port, {1s, retries}, *this, *this};
    handshake = xrc ? make_xrc_handshake(setup) : make_pair_handshake(setup);
  }

  void connect(unsigned peer, unsigned queue = 0) {
    handshake->connect(id(peer), queue, card_of(peer));
  }

  std::unique_ptr<Handshake> handshake;
  std::map<std::pair<unsigned, unsigned>, QpNumber> connections;
  std::vector<std::string> failures, refusals;
  std::function<void(unsigned peer)> on_established;
  bool out_of_qps = false;
  std::atomic<int> overlaps = 0;

 private:
  /// The handshake's lock must keep a second thread out, even when the first gives way.
  std::unique_lock<std::mutex> enter() {
    if (inside_.exchange(true, std::memory_order_relaxed)) ++overlaps;
    std::this_thread::yield();
    inside_.store(false, std::memory_order_relaxed);
    return std::unique_lock{network_.mutex};
  }

  void transmit(const PortAddress& to, const Packet& packet) override {
    const auto lock = enter();
    network_.in_flight.emplace_back(to.handshake_qp, packet);
  }
  QpNumber create(Role role, ProcessId /*peer*/, unsigned /*queue*/) override {
    const auto lock = enter();
    if (out_of_qps) throw Failure{"no more QPs"};
    network_.qps.push_back({role, rank_, 0, {rank_}});
    return network_.qps.size() - 1;
  }
  void join(QpNumber mine, const PortAddress& /*port*/, QpNumber theirs) override {
    const auto lock = enter();
    EXPECT_EQ(std::exchange(network_.qps.at(mine).joined_to, theirs), 0U) << "joined twice";
  }
  void hold(QpNumber target, ProcessId /*peer*/) override {
    const auto lock = enter();
    EXPECT_EQ(network_.qps.at(target).owner / ranks_per_node, rank_ / ranks_per_node);
    EXPECT_TRUE(network_.qps.at(target).holders.insert(rank_).second);
  }

  Welcome welcome(ProcessId peer) override { return {.alias = rank_of(peer), .srqs = {rank_}}; }
  void established(ProcessId peer, unsigned queue, QpNumber qp, const Welcome& theirs) override {
    {
      const std::scoped_lock lock{network_.mutex};
      // The first message may follow at once, so the other end must be ready for it.
      const ModelQp& far_end = network_.qps.at(network_.qps.at(qp).joined_to);
      EXPECT_EQ(far_end.joined_to, qp);
      EXPECT_TRUE(far_end.holders.contains(rank_of(peer)));
      EXPECT_EQ(theirs.alias, rank_);
      EXPECT_EQ(theirs.srqs[0], rank_of(peer));
      EXPECT_TRUE(connections.emplace(std::pair{rank_of(peer), queue}, qp).second) << "twice";
    }
    if (on_established) on_established(rank_of(peer));
  }
  void failed(ProcessId /*peer*/, const std::string& why) override { failures.push_back(why); }
  void refused(const std::string& why) override { refusals.push_back(why); }

  Network& network_;
  unsigned rank_;
  std::atomic<bool> inside_ = false;
};

class Job {
 public:
  Job(unsigned ranks, bool xrc, unsigned seed = 1) : random_{seed} {
    for (unsigned rank = 0; rank < ranks; ++rank) processes.emplace_back(network, rank, xrc);
  }

  /// Delivers, loses or repeats one packet. Returns false if there is none.
  bool step(unsigned percent_lost) {
    std::unique_lock lock{network.mutex};
    auto& packets = network.in_flight;
    if (packets.empty()) return false;
    std::swap(packets[random_() % packets.size()], packets.back());
    const auto [to, packet] = packets.back();
    if (random_() % 5 != 0) packets.pop_back();
    lock.unlock();
    if (random_() % 100 >= percent_lost) processes[to].handshake->receive(packet);
    return true;
  }

  /// Runs until every retry has been used up.
  void settle(unsigned percent_lost) {
    for (unsigned round = 0; round < 3 * retries; ++round) {
      while (step(percent_lost)) continue;
      now_ += 1h;
      for (Process& process : processes) process.handshake->retransmit(now_);
    }
  }

  void expect_all_connected() {
    for (const Process& process : processes) {
      EXPECT_EQ(process.connections.size(), processes.size());
      EXPECT_TRUE(process.failures.empty());
      EXPECT_EQ(process.overlaps, 0);
    }
  }

  Network network;
  std::deque<Process> processes;

 private:
  std::minstd_rand random_;
  Clock::time_point now_ = Clock::now();
};

/// The parameter says whether the handshake is XRC's.
using Handshakes = testing::TestWithParam<bool>;

std::size_t qps_for(unsigned ranks, bool xrc) {
  return xrc ? 2 * ranks * (ranks / ranks_per_node) : ranks * ranks;
}

TEST_P(Handshakes, AllConnectAtOnceDespiteLoss) {
  constexpr unsigned ranks = 6;
  for (unsigned seed = 1; seed <= 12; ++seed) {
    Job job{ranks, GetParam(), seed};
    for (unsigned pair = 0; pair < ranks * ranks; ++pair) {
      job.processes[pair % ranks].connect(pair / ranks);
      if (seed % 2 == 0) job.step(30);
    }
    job.settle(30);
    job.expect_all_connected();
    EXPECT_EQ(job.network.qps.size() - 1, qps_for(ranks, GetParam())) << "seed " << seed;
  }
}

// The program is single-threaded as far as MPI knows, and the service thread is there all the same.
TEST_P(Handshakes, TheServiceThreadAndTheProgramExcludeEachOther) {
  constexpr unsigned ranks = 6;
  for (unsigned seed = 1; seed <= 4; ++seed) {
    Job job{ranks, GetParam(), seed};
    std::atomic<bool> done = false;
    std::thread service{[&] {
      while (!done) {
        if (!job.step(0)) std::this_thread::yield();
      }
    }};
    {
      std::vector<std::jthread> programs;
      programs.reserve(job.processes.size());
      for (Process& process : job.processes) {
        programs.emplace_back([&process] {
          for (unsigned peer = 0; peer < ranks; ++peer) process.connect(peer);
        });
      }
    }
    done = true;
    service.join();
    job.settle(0);
    job.expect_all_connected();
    EXPECT_EQ(job.network.qps.size() - 1, qps_for(ranks, GetParam()));
  }
}

// Under the lock, this would never return.
TEST_P(Handshakes, ACallbackMayConnectAgain) {
  Job job{6, GetParam()};
  Process& first = job.processes[0];
  first.on_established = [&](unsigned peer) { first.connect((peer + 1) % 6); };
  first.connect(0);
  job.settle(0);
  EXPECT_EQ(first.connections.size(), 6U);
}

TEST_P(Handshakes, SilenceEndsInOneFailure) {
  Job job{2, GetParam()};
  job.processes[0].connect(1);
  job.settle(100);
  ASSERT_EQ(job.processes[0].failures.size(), 1U);
  EXPECT_TRUE(job.processes[0].failures[0].starts_with("no answer to 61 requests"));
}

TEST_P(Handshakes, APeerThatCannotAnswerSaysSo) {
  Job job{2, GetParam()};
  job.processes[1].out_of_qps = true;
  job.processes[0].connect(1);
  while (job.step(0)) continue;
  EXPECT_EQ(job.processes[0].failures.size(), 1U);
  EXPECT_EQ(job.processes[1].refusals.at(0), "no more QPs");
  EXPECT_TRUE(job.processes[1].failures.empty());
}

TEST_P(Handshakes, APacketForAnotherProcessIsIgnored) {
  Job job{3, GetParam()};
  job.processes[0].connect(1);
  job.processes[2].handshake->receive(job.network.in_flight.at(0).second);
  EXPECT_EQ(job.network.in_flight.size(), 1U);
}

INSTANTIATE_TEST_SUITE_P(RcAndXrc, Handshakes, testing::Bool());

TEST(PairHandshake, EachQueueHasAQpOfItsOwn) {
  Job job{2, false};
  job.processes[0].connect(1, 0);
  job.processes[1].connect(0, 2);
  job.settle(0);
  for (const Process& process : job.processes) EXPECT_EQ(process.connections.size(), 2U);
  EXPECT_EQ(job.network.qps.size() - 1, 4U);
}

TEST(PairHandshake, APassiveSideThatGaveUpResumesWhenItHasSomethingToSend) {
  Job job{2, false};
  job.processes[0].connect(1);
  // The request and the reply arrive; after that nothing does.
  for (unsigned receiver : {1, 0}) {
    job.processes[receiver].handshake->receive(Packet{job.network.in_flight.back().second});
  }
  job.settle(100);
  EXPECT_TRUE(job.processes[1].failures.empty());
  job.processes[1].connect(0);
  job.settle(0);
  EXPECT_EQ(job.processes[1].connections.size(), 1U);
}

}  // namespace
}  // namespace godwit::openib
