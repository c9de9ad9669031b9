#include "godwit/core/layout.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "godwit/core/copy.hpp"
#include "random_layout.hpp"

namespace godwit {
namespace {

TEST(LayoutTest, ACursorVisitsEachByteInOrderHoweverItIsStepped) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random{seed};
    const RandomLayout shape{random};
    Cursor cursor{Address{0}, shape.layout};
    for (std::size_t position = 0; position < shape.offsets.size();) {
      const std::size_t limit = 1 + random() % (shape.offsets.size() - position);
      if (random() % 4 == 0) {
        cursor.skip(limit);
        position += limit;
        continue;
      }
      const godwit::Run run = cursor.take(limit);
      ASSERT_LE(run.bytes(), limit);
      for (std::size_t byte = 0; byte < run.bytes(); ++byte) {
        ASSERT_EQ(run.block(byte / run.length) + byte % run.length, shape.offsets[position++])
            << "seed " << seed;
      }
    }
    EXPECT_EQ(cursor.remaining(), 0);
  }
}

TEST(LayoutTest, ACopyBetweenTwoShapesTouchesOnlyTheirBytes) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random{seed};
    const RandomLayout from{random};
    const RandomLayout to{random};
    std::vector<std::uint8_t> source(from.layout.high);
    std::iota(source.begin(), source.end(), 1);
    std::vector<std::uint8_t> target(to.layout.high);
    std::vector<std::uint8_t> expected = target;
    const std::size_t bytes = std::min(from.layout.bytes, to.layout.bytes);
    for (std::size_t i = 0; i < bytes; ++i) expected[to.offsets[i]] = source[from.offsets[i]];
    Cursor reading{source.data(), from.layout};
    Cursor writing{target.data(), to.layout};
    copy(writing, reading, bytes);
    ASSERT_EQ(target, expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace godwit
