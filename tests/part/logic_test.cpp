#include "part_persist/ledger.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "part_persist/stage_choice.hpp"

namespace godwit::part {
namespace {

/// A sender's flags and a receiver's books, beside a model that follows every element.
class Transfer {
 public:
  Transfer(std::size_t sent, std::size_t received, std::size_t elements)
      : sent_{sent},
        received_{received},
        flags_(flag_bytes(sent)),
        ledger_{sent},
        arrivals_{received},
        copies_(elements) {}

  void run_round(Flag round, std::mt19937& random) {
    ledger_.begin(round);
    arrivals_.begin();
    std::ranges::fill(copies_, 0);
    std::vector<std::size_t> order(sent_);
    std::iota(order.begin(), order.end(), 0);
    if (const unsigned kind = random() % 4; kind == 0) {
      std::ranges::reverse(order);
    } else if (kind > 1) {
      std::ranges::shuffle(order, random);
    }
    const std::size_t burst = 1 + random() % sent_;
    for (std::size_t readied = 0; readied < sent_ && !testing::Test::HasFailure();) {
      for (std::size_t n = 1 + random() % burst; n > 0 && readied < sent_; --n) {
        raise(flags_[order[readied++]], round);
      }
      deliver(round);
      EXPECT_EQ(ledger_.missing(), sent_ - readied);
      compare(round);
    }
  }

 private:
  void deliver(Flag round) {
    const std::size_t each = copies_.size() / sent_;
    std::size_t last_end = SIZE_MAX;
    for (Range ready = ledger_.next(flags_.data()); !ready.empty();
         ready = ledger_.next(flags_.data(), ready.end())) {
      EXPECT_NE(ready.first, std::exchange(last_end, ready.end())) << "neighbours came apart";
      for (std::size_t i = ready.first * each; i < ready.end() * each; ++i) ++copies_[i];
      ledger_.take(ready);
      arrivals_.add(ready, sent_);
    }
    EXPECT_EQ(ledger_.prefix(), first_unready(flags_.data(), round, 0, sent_));
  }

  void compare(Flag round) const {
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      ASSERT_EQ(copies_[i], flags_[i / (copies_.size() / sent_)] == round ? 1 : 0) << i;
    }
    const std::size_t each = copies_.size() / received_;
    for (std::size_t partition = 0; partition < received_; ++partition) {
      const std::span own{&copies_[partition * each], each};
      ASSERT_EQ(arrivals_.has(partition), std::ranges::find(own, 0) == own.end()) << partition;
    }
  }

  std::size_t sent_;
  std::size_t received_;
  std::vector<Flag> flags_;
  Ledger ledger_;
  Arrivals arrivals_;
  std::vector<int> copies_;
};

TEST(Partitions, ArriveExactlyWhenAllTheirElementsHaveInAnyOrder) {
  for (unsigned seed = 0; seed < 600 && !HasFailure(); ++seed) {
    std::mt19937 random{seed};
    const std::size_t sent = 1 + random() % 70;
    const std::size_t received = seed % 5 == 0 ? sent : 1 + random() % 70;
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", " << sent << " to " << received);
    Transfer transfer{sent, received, std::lcm(sent, received)};
    for (Flag round = 1; round <= 3; ++round) transfer.run_round(round, random);
  }
}

TEST(Partitions, FlagsNeedNoClearingWhenTheRoundWraps) {
  std::mt19937 random{1};
  Transfer transfer{13, 6, 78};
  for (unsigned round = 1; round < 600 && !HasFailure(); ++round) {
    transfer.run_round(static_cast<Flag>(round), random);
  }
}

TEST(Partitions, TheLargestSenderFillsAPartitionOnlyWithItsLastPiece) {
  constexpr std::size_t sent = INT32_MAX;
  Arrivals arrivals{3};
  arrivals.add({0, sent / 3}, sent);
  EXPECT_FALSE(arrivals.has(0));
  arrivals.add({sent / 3 + 1, sent - sent / 3 - 1}, sent);
  EXPECT_FALSE(arrivals.has(1));
  EXPECT_TRUE(arrivals.has(2));
  arrivals.add({sent / 3, 1}, sent);
  EXPECT_TRUE(arrivals.has(0) && arrivals.has(1));
}

/// Returns how many of the rounds were staged. The kernel takes 100 ns for each.
int run_rounds(StageChoice& choice, int rounds, std::uint64_t staged_nanoseconds) {
  int staged = 0;
  for (int round = 0; round < rounds; ++round) {
    staged += choice.staged() ? 1 : 0;
    choice.record(1000, choice.staged() ? staged_nanoseconds : 100);
    choice.end_round();
  }
  return staged;
}

TEST(StageChoice, FollowsTheCheaperWayAndSeldomTriesTheOther) {
  StageChoice choice;
  EXPECT_GT(run_rounds(choice, 1000, 30), 990);
  EXPECT_EQ(run_rounds(choice, 1, 5000), 1);
  EXPECT_EQ(run_rounds(choice, 10, 30), 10) << "one slow round ended it";
  EXPECT_LT(run_rounds(choice, 2000, 60), 10) << "two copies of 60 ns beat one of 100";
  EXPECT_GT(run_rounds(choice, 1000, 30), 450);
}

}  // namespace
}  // namespace godwit::part
