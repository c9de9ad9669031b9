#include "godwit/net/channel.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>

#include "chaos.hpp"

namespace godwit::net {
namespace {

constexpr std::size_t largest_fragment = 1200;

/// Ends of one process that hand everything over inside the call.
class Direct final : public Transport {
 public:
  using Ends = std::map<ProcessId, Delivery*>;
  Direct(Ends& ends, ProcessId name, bool rdma) : ends_{ends}, name_{name}, rdma_{rdma} {}

  void listen(Delivery& delivery) override { ends_[name_] = &delivery; }
  [[nodiscard]] Abilities abilities() const override { return {.rdma = rdma_, .offloaded = rdma_}; }
  [[nodiscard]] ProcessId self() const override { return name_; }
  [[nodiscard]] Endpoint& endpoint(ProcessId process) override {
    return endpoints_.try_emplace(process, process, largest_fragment).first->second;
  }
  [[nodiscard]] Outcome send(Endpoint& to, std::span<const Bytes> parts) override {
    std::vector<std::byte> whole;
    for (const Bytes part : parts) whole.insert(whole.end(), part.begin(), part.end());
    EXPECT_LE(whole.size(), largest_fragment);
    ends_.at(to.process())->deliver(whole);
    return Outcome::done;
  }
  [[nodiscard]] Outcome post(const Transfer& transfer) override {
    if (transfer.remote.address() == 0) return Outcome::failed;
    std::byte* remote = pointer_to(transfer.remote.address());
    if (transfer.kind == Transfer::Kind::put) {
      std::memcpy(remote, transfer.local, transfer.bytes);
      return Outcome::done;
    }
    if (transfer.local != nullptr) std::memcpy(transfer.local, remote, transfer.bytes);
    if (transfer.kind == Transfer::Kind::fetch_add) {
      store(remote, load<std::uint64_t>(remote) + transfer.operand);
    } else if (transfer.kind == Transfer::Kind::compare_swap &&
               load<std::uint64_t>(remote) == transfer.expected) {
      store(remote, transfer.operand);
    }
    transfer.completion->complete(Status::ok);
    return Outcome::posted;
  }
  int poll() override { return 0; }
  [[nodiscard]] std::unique_ptr<Registration> expose(void*, std::size_t, Caching) override {
    return {};
  }
  [[nodiscard]] std::unique_ptr<RemoteMemory> import(Endpoint& owner, Address start,
                                                     Bytes) override {
    return std::make_unique<RemoteMemory>(owner, start);
  }

 private:
  Ends& ends_;
  ProcessId name_;
  bool rdma_;
  std::map<ProcessId, Endpoint> endpoints_;
};

struct Process final : Receiver, Completion {
  explicit Process(std::unique_ptr<Transport> transport)
      : channel{std::move(transport), lock, *this} {}

  void receive(Endpoint& from, Bytes message) override {
    expect_safe_moment();
    const auto number = load<int>(message.data());
    received[from.process()].push_back(number);
    EXPECT_EQ(std::ranges::count(message.subspan(sizeof number), static_cast<std::byte>(number)),
              message.size() - sizeof number);
    if (echoes) channel.send(from, message);
  }
  void complete(Status status) override {
    expect_safe_moment();
    outcomes.push_back(status);
  }
  void expect_safe_moment() {
    EXPECT_FALSE(lock.try_lock());
    EXPECT_FALSE(inside_call);
  }

  template <class Call>
  void call(Call&& body) {
    const std::scoped_lock held{lock};
    inside_call = true;
    body();
    inside_call = false;
  }
  void send(ProcessId to, int number, std::size_t padding = 0) {
    const std::vector payload(padding, static_cast<std::byte>(number));
    call([&] { channel.send(channel.endpoint(to), bytes_of(number), payload); });
  }
  void post(Transfer::Kind kind, ProcessId owner, void* remote, void* local, std::size_t bytes,
            std::uint64_t operand = 0, std::uint64_t expected = 0) {
    call([&] {
      imports.push_back(channel.import(channel.endpoint(owner), address_of(remote), {}));
      channel.post({kind, imports.back()->at(0), local, bytes, this, operand, expected});
    });
  }

  mca::Mutex lock;
  bool inside_call = false;
  bool echoes = false;
  std::map<ProcessId, std::vector<int>> received;
  std::vector<Status> outcomes;
  std::vector<std::unique_ptr<RemoteMemory>> imports;
  Channel channel;
};

constexpr ProcessId a{1}, b{2}, c{3};

/// The parameter says whether the transport has RDMA.
class ChaoticChannel : public testing::TestWithParam<bool> {
 protected:
  ChaoticChannel() {
    for (const ProcessId name : {a, b, c}) {
      auto chaos = std::make_unique<test::Chaos>(std::make_unique<Direct>(ends_, name, GetParam()),
                                                 static_cast<unsigned>(name));
      processes_.try_emplace(name, std::move(chaos));
    }
  }
  Process& at(ProcessId name) { return processes_.at(name); }

  void settle() {
    for (bool busy = true; busy;) {
      busy = false;
      for (auto& [name, process] : processes_) {
        const std::scoped_lock held{process.lock};
        busy |= process.channel.progress() > 0 || !process.channel.idle();
      }
    }
  }

 private:
  Direct::Ends ends_;
  std::map<ProcessId, Process> processes_;
};

INSTANTIATE_TEST_SUITE_P(Rdma, ChaoticChannel, testing::Bool());

std::vector<int> first_numbers(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST_P(ChaoticChannel, KeepsEachSendersOrder) {
  const std::size_t room = at(a).channel.largest_message(at(a).channel.endpoint(c)) - sizeof(int);
  for (int number = 0; number < 2000; ++number) {
    for (const ProcessId from : {a, b, c}) at(from).send(c, number, number * 7 % (room + 1));
    if (number % 100 == 0) settle();
  }
  settle();
  for (const ProcessId from : {a, b, c}) EXPECT_EQ(at(c).received[from], first_numbers(2000));
}

TEST_P(ChaoticChannel, LetsAReceiverAnswer) {
  at(b).echoes = true;
  for (int number = 0; number < 500; ++number) at(a).send(b, number, 40);
  EXPECT_TRUE(at(a).channel.backlogged(at(a).channel.endpoint(b)));
  settle();
  EXPECT_FALSE(at(a).channel.backlogged(at(a).channel.endpoint(b)));
  EXPECT_EQ(at(a).received[b], first_numbers(500));
}

TEST_P(ChaoticChannel, MovesExactlyTheBytesOfEveryLength) {
  for (const std::size_t bytes : {1, 8, 1167, 1168, 1169, 2336, 2337, 100'003}) {
    std::vector<std::uint8_t> source(bytes + 1), there(bytes + 1), back(bytes + 1);
    std::generate_n(source.begin(), bytes, [n = 0]() mutable { return n++ % 251 + 1; });
    at(a).post(Transfer::Kind::put, b, there.data(), source.data(), bytes);
    settle();
    at(a).post(Transfer::Kind::get, b, there.data(), back.data(), bytes);
    settle();
    EXPECT_EQ(there, source);
    EXPECT_EQ(back, source);
    EXPECT_EQ(std::exchange(at(a).outcomes, {}), std::vector(2, Status::ok));
  }
}

TEST_P(ChaoticChannel, LosesNoAtomic) {
  std::uint64_t counter = 0, flag = 0;
  std::vector<std::uint64_t> tickets(300), seen(300);
  for (std::size_t i = 0; i < tickets.size(); ++i) {
    Process& origin = at(std::array{a, b, c}[i % 3]);
    origin.post(Transfer::Kind::fetch_add, c, &counter, &tickets[i], 8, 1);
    origin.post(Transfer::Kind::compare_swap, c, &flag, &seen[i], 8, i + 1, 0);
  }
  settle();
  at(a).post(Transfer::Kind::fetch_add, c, &counter, nullptr, 8, 5);
  settle();
  EXPECT_EQ(counter, 305);
  std::ranges::sort(tickets);
  EXPECT_TRUE(std::ranges::equal(tickets, first_numbers(300), std::equal_to<std::uint64_t>{}));
  EXPECT_EQ(std::ranges::count(seen, 0), 1);
  EXPECT_EQ(seen.at(flag - 1), 0);
}

TEST(Channel, ServesAPeerWhoseOwnerNeverCallsProgress) {
  Direct::Ends ends;
  Process origin{std::make_unique<Direct>(ends, a, false)};
  Process target{std::make_unique<Direct>(ends, b, false)};
  std::uint64_t word = 0;
  origin.post(Transfer::Kind::fetch_add, b, &word, nullptr, 8, 1);
  EXPECT_EQ(word, 1);

  target.call([&] { origin.post(Transfer::Kind::fetch_add, b, &word, nullptr, 8, 1); });
  EXPECT_EQ(word, 1);
  EXPECT_FALSE(ends[b]->catch_up());
  EXPECT_EQ(word, 2);
  EXPECT_EQ(origin.outcomes.size(), 2);
}

TEST(Channel, DriveCompletesTransfersAndLeavesMessages) {
  Direct::Ends ends;
  Process process{std::make_unique<Direct>(ends, a, true)};
  std::uint64_t word = 0;
  process.send(a, 7);
  process.post(Transfer::Kind::get, a, nullptr, &word, 8);
  const std::scoped_lock held{process.lock};
  EXPECT_FALSE(process.channel.idle());
  process.channel.drive();
  EXPECT_EQ(process.outcomes, std::vector{Status::network_failed});
  EXPECT_TRUE(process.received.empty());
  process.channel.progress();
  EXPECT_EQ(process.received[a], std::vector{7});
}

}  // namespace
}  // namespace godwit::net
