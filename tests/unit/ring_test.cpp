#include "godwit/shm/ring.hpp"

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "godwit/shm/shared_copy.hpp"

namespace godwit::shm {
namespace {

struct RingTest : testing::Test {
  RingControl control{};
  alignas(cache_line) std::array<std::byte, 4 * KiB> data{};
  Ring ring{&control, data.data(), data.size()};
  RingWriter writer{ring};
  RingReader reader{ring};
};

TEST_F(RingTest, DeliversRecordsWholeAndInOrderToAnotherThread) {
  constexpr unsigned records = 20'000;
  std::jthread writing{[&] {
    std::mt19937 random{1};
    for (unsigned number = 0; number < records; ++number) {
      const std::size_t size = 1 + random() % ring.largest_record();
      std::byte* record = nullptr;
      while ((record = writer.reserve(size)) == nullptr) std::this_thread::yield();
      std::memset(record, static_cast<int>(number), size);
      writer.publish(size, number % 1000 == 0);
    }
  }};
  std::mt19937 random{1};
  for (unsigned number = 0; number < records; ++number) {
    std::span<std::byte> record;
    while ((record = reader.peek()).empty()) {
      reader.release();
      std::this_thread::yield();
    }
    EXPECT_EQ(record.size(), 1 + random() % ring.largest_record());
    EXPECT_EQ(std::ranges::count(record, static_cast<std::byte>(number)), record.size());
    reader.pop();
  }
}

TEST_F(RingTest, OldPayloadNeverPassesForAHeader) {
  const std::uint64_t forged = std::uint64_t{Ring::stamp(ring.capacity + cache_line)} << 32 | 8;
  store(writer.reserve(100) + cache_line - Ring::header_size, forged);
  writer.publish(100, true);
  ASSERT_EQ(reader.peek().size(), 100);
  reader.pop();
  reader.release();
  ASSERT_NE(writer.reserve(8), nullptr);
  writer.publish(8);
  ASSERT_EQ(reader.peek().size(), 8);
  reader.pop();
  EXPECT_TRUE(reader.peek().empty());
}

TEST_F(RingTest, RefusesWhenFullAndRecoversOnRelease) {
  std::size_t records = 0;
  for (; writer.reserve(8) != nullptr; ++records) writer.publish(8);
  EXPECT_EQ(records, ring.capacity / cache_line - 1);
  for (; !reader.peek().empty(); --records) reader.pop();
  EXPECT_EQ(records, 0);
  EXPECT_EQ(writer.reserve(8), nullptr);
  reader.release();
  EXPECT_NE(writer.reserve(8), nullptr);
}

TEST(SharedCopyTest, TwoThreadsCopyEachByteOnce) {
  for (const std::size_t bytes : {std::size_t{1}, 4 * KiB, 100 * KiB + 3}) {
    std::vector<std::uint8_t> copies(bytes);
    SharedCopy copy{bytes, KiB};
    auto work = [&](SharedCopy::End end) {
      copy.work(end, [&](std::size_t offset, std::size_t size) {
        for (std::size_t i = 0; i < size; ++i) ++copies[offset + i];
      });
    };
    std::jthread other{work, SharedCopy::End::back};
    work(SharedCopy::End::front);
    while (!copy.complete()) std::this_thread::yield();
    EXPECT_EQ(std::ranges::count(copies, 1), bytes);
  }
}

}  // namespace
}  // namespace godwit::shm
