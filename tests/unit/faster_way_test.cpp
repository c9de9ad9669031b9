#include "godwit/core/faster_way.hpp"

#include <gtest/gtest.h>

namespace godwit {
namespace {

enum class Way : std::uint8_t { kernel, ring };

/// How many of a thousand messages take the ring, when each way takes this long.
int count_ring_uses(FasterWay<Way>& chooser, std::uint64_t ring_time, std::uint64_t kernel_time) {
  int uses = 0;
  for (int message = 0; message < 1000; ++message) {
    const Way way = chooser.choose();
    const std::uint64_t time = way == Way::ring ? ring_time : kernel_time;
    const bool interrupted = message % 50 == 49;
    chooser.record(way, 1 << 20, interrupted ? 100 * time : time);
    uses += way == Way::ring ? 1 : 0;
  }
  return uses;
}

TEST(FasterWay, FollowsTheFasterWayThroughInterruptionsAndChanges) {
  FasterWay<Way> chooser;
  EXPECT_GT(count_ring_uses(chooser, 25'000, 50'000), 950);
  EXPECT_LT(count_ring_uses(chooser, 100'000, 50'000), 50);
  EXPECT_GT(count_ring_uses(chooser, 25'000, 50'000), 850);
}

}  // namespace
}  // namespace godwit
