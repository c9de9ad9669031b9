// Drives a Channel over the job's BTLs, between every pair of ranks and with no progress hook.
// Usage: btl_check rdma|messages, which says how transfers are expected to travel.
#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>

#include "godwit/mca/message.hpp"
#include "godwit/mca/ompi.hpp"
#include "godwit/net/btl.hpp"
#include "godwit/net/channel.hpp"

namespace godwit::net {
namespace {

constexpr std::size_t slice = 3 * MiB;
constexpr int messages = 600;

void require(bool holds, const char* what) {
  if (!holds) mca::fatal(what);
}

struct Card {
  ProcessId process;
  Address start;
  std::size_t key_size;
  std::array<std::byte, largest_key> key;
};

class Check : Receiver, Completion {
 public:
  Check(std::size_t rank, std::size_t ranks) : rank_{rank}, memory_((ranks + 1) * slice) {
    const std::scoped_lock held{lock_};
    registration_ = channel_.expose(memory_.data(), memory_.size());
    require(registration_ != nullptr, "cannot register memory");
    Card own{mca::self(), address_of(memory_.data()), registration_->key().size()};
    std::ranges::copy(registration_->key(), own.key.begin());
    std::vector<Card> cards(ranks);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, cards.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    for (const Card& card : cards) {
      peers_.push_back(channel_.import(channel_.endpoint(card.process), card.start,
                                       std::span{card.key}.first(card.key_size)));
    }
  }

  [[nodiscard]] bool has_rdma() const { return channel_.abilities().rdma; }

  void exchange_messages() {
    std::vector<std::byte> payload;
    for (int number = 0; number < messages; ++number) {
      const std::scoped_lock held{lock_};
      for (const auto& peer : peers_) {
        const std::size_t room = channel_.largest_message(peer->owner()) - sizeof number;
        payload.assign(number % 10 == 0 ? room : number, static_cast<std::byte>(number));
        channel_.send(peer->owner(), bytes_of(number), payload);
      }
    }
    while (arrivals_ < messages * peers_.size()) opal_progress();
  }

  void move_data(std::size_t bytes, std::size_t offset) {
    std::vector<std::uint8_t> source(bytes + 1), back(bytes + 2);
    std::generate_n(source.begin(), bytes, [n = bytes]() mutable { return n++ % 251 + 1; });
    for (const auto& peer : peers_) {
      const RemoteRef place = peer->at((rank_ + 1) * slice + offset);
      perform({Transfer::Kind::put, place, source.data(), bytes, this});
      perform({Transfer::Kind::get, place, &back[1], bytes, this});
      require(back[0] == 0 && std::ranges::equal(source, std::span{back}.subspan(1)),
              "a get did not return what was put");
      std::ranges::fill(back, 0);
    }
  }

  void count_together() {
    constexpr std::uint64_t rounds = 20;
    const RemoteRef counter = peers_.back()->at(0);
    for (std::uint64_t round = 0; round < rounds; ++round) {
      perform({Transfer::Kind::fetch_add, counter, nullptr, 8, this, 1});
    }
    MPI_Barrier(MPI_COMM_WORLD);
    std::uint64_t old = 0;
    perform({Transfer::Kind::compare_swap, counter, &old, 8, this, 0, rounds * peers_.size()});
    int winners = old == 0 ? 0 : 1;
    MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(winners == 1 && (old == 0 || old == rounds * peers_.size()), "an atomic was lost");
  }

 private:
  void perform(const Transfer& transfer) {
    over_ = false;
    lock_.lock();
    channel_.post(transfer);
    lock_.unlock();
    while (!over_) opal_progress();
  }

  void complete(Status status) override {
    require(status == Status::ok, "a transfer failed");
    over_ = true;
  }

  void receive(Endpoint& from, Bytes message) override {
    const int number = next_from_[from.process()]++;
    const Bytes payload = message.subspan(sizeof number);
    require(load<int>(message.data()) == number, "messages arrived out of order");
    require(std::ranges::count(payload, static_cast<std::byte>(number)) == std::ssize(payload),
            "a message was damaged");
    ++arrivals_;
  }

  std::size_t rank_;
  std::vector<std::byte> memory_;
  mca::Mutex lock_;
  Channel channel_{make_btl_transport(BtlUser::partitioned), lock_, *this};
  std::unique_ptr<Registration> registration_;
  std::vector<std::unique_ptr<RemoteMemory>> peers_;
  std::unordered_map<ProcessId, int> next_from_;
  std::size_t arrivals_ = 0;
  bool over_ = false;
};

void run(std::string_view route) {
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Check check(rank, ranks);
  require(check.has_rdma() == (route == "rdma"), "transfers take the wrong route");
  check.exchange_messages();
  for (const std::size_t bytes : {1UL, 8UL, 61UL, KiB, KiB + 1, 70'001UL, slice - 8}) {
    check.move_data(bytes, 0);
    check.move_data(bytes, 3);
  }
  check.count_together();
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace
}  // namespace godwit::net

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  godwit::net::run(argc > 1 ? argv[1] : "messages");
  return MPI_Finalize();
}
