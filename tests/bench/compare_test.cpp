#include <gtest/gtest.h>

#include "src/cli/bench_compare.hpp"

namespace godwit::cli::bench {
namespace {

constexpr double near = 60;
constexpr double far = 250;

Outcome at(double crossing, std::initializer_list<double> times) {
  Outcome outcome;
  for (const double time : times) outcome.samples.push_back({time, crossing, crossing});
  return outcome;
}

Outcome operator+(Outcome left, const Outcome& right) {
  left.merge(right);
  return left;
}

Comparison with_ratio(const std::string& name, double ratio) {
  return compare(name, at(near, {100}), {{"peer", at(near, {100 * ratio})}});
}

TEST(Compare, TakesTheBestPeersFirstDecile) {
  const Comparison result = compare("case", at(near, {11, 900, 900}),
                                    {{"lucky", at(near, {1, 50, 50, 50, 50, 50, 50, 50, 50, 50})},
                                     {"steady", at(near + 5, {33, 33, 33})}});
  EXPECT_EQ(result.best_peer, "steady");
  EXPECT_DOUBLE_EQ(result.ratio(), 3);
  EXPECT_TRUE(result.counts());
}

TEST(Compare, ChoosesACrossingTimeThatEveryPeerHasMet) {
  const Comparison result =
      compare("case", at(near, {10, 10, 10}) + at(far, {50}),
              {{"both", at(near, {40, 40}) + at(far, {200})}, {"only far", at(far, {100})}});
  EXPECT_EQ(result.crossing, far);
  EXPECT_DOUBLE_EQ(result.ratio(), 2);
  EXPECT_TRUE(result.counts());
}

TEST(Compare, DropsSamplesDuringWhichTheCoresMoved) {
  const Outcome moved{{{1, far, near}, {1, near, far}}};
  EXPECT_EQ(compare("case", moved + at(near, {20}), {{"peer", at(near, {40})}}).time, 20);
  EXPECT_FALSE(compare("case", moved, {{"peer", at(near, {40})}}).counts());
}

TEST(Compare, DoubtsOnlyAnUnlikePeerThatCouldBeTheBest) {
  const Comparison result = compare("case", at(near, {10}),
                                    {{"like", at(near, {40})},
                                     {"maybe", at(far, {100})},
                                     {"hopeless", at(far, {1000})},
                                     {"never run", {}}});
  EXPECT_EQ(result.unmatched, (std::vector<std::string>{"maybe", "never run"}));
  EXPECT_FALSE(result.counts());
}

TEST(Compare, TreatsUnmeasuredCrossingsAsAlike) {
  EXPECT_TRUE(compare("case", at(0, {10}), {{"peer", at(0, {20})}}).counts());
}

TEST(Compare, APeerThatFailsOnceLosesTheCase) {
  const Comparison result =
      compare("case", at(near, {10}),
              {{"wrong", Outcome{.failure = "gave wrong data"} + at(near, {1})},
               {"right", at(near, {20})}});
  EXPECT_EQ(result.best_peer, "right");
  EXPECT_TRUE(result.counts());
  EXPECT_EQ(result.lost.at("wrong"), "gave wrong data");
}

TEST(Summary, GivesTheGeometricMeanAndTheWorstCase) {
  const Summary summary = summarise({"group", 3.9, {with_ratio("a", 16), with_ratio("b", 1)}});
  EXPECT_DOUBLE_EQ(summary.mean, 4);
  EXPECT_EQ(summary.worst_case, "b");
  EXPECT_EQ(summary.verdict, "met");
}

TEST(Summary, MeetsATargetOnlyWithEveryCaseSoundAndSure) {
  const auto verdict = [](const Comparison& other) {
    return summarise({"group", 5, {with_ratio("fast", 100), other}}).verdict;
  };
  EXPECT_EQ(verdict(with_ratio("slow", 0.8)), "missed");
  EXPECT_EQ(verdict(compare("hung", {.failure = "hung"}, {{"peer", at(near, {1})}})), "missed");
  EXPECT_EQ(verdict(compare("unlike", at(near, {1}), {{"peer", at(far, {9})}})), "unsure");
  EXPECT_EQ(summarise({"group", 5, {with_ratio("short", 4.9)}}).verdict, "missed");
}

TEST(Floors, SetLatencyAgainstTheCrossingAndPartitionsAgainstOne) {
  std::map<std::string, double> values;
  for (const Floor& floor : floors({{"p2p/send/8", at(near, {66})},
                                    {"floor/pready/1000", at(far, {3000})},
                                    {"part/1000x64", at(near, {7000})},
                                    {"part/1x64000", at(near, {2000}) + at(far, {9000})}})) {
    values[floor.name] = floor.value;
  }
  EXPECT_DOUBLE_EQ(values.at("p2p/send/8 over one crossing"), 1.1);
  EXPECT_DOUBLE_EQ(values.at("part/1000x64, less the calls, over part/1x64000"), 2);
}

}  // namespace
}  // namespace godwit::cli::bench
