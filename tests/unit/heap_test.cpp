#include "godwit/shm/heap.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <random>

namespace godwit::shm {
namespace {

struct HeapTest : testing::Test {
  ~HeapTest() override { close(file); }
  [[nodiscard]] std::size_t resident() const {
    struct stat facts{};
    fstat(file, &facts);
    return facts.st_blocks * 512;
  }

  int file = memfd_create("heap", 0);
  SegmentTable table{};
  Heap heap{file, 0, table, 200 * MiB};
};

TEST_F(HeapTest, AllocationsNeverOverlap) {
  std::mt19937 random{2};
  std::vector<std::span<std::byte>> live(64);
  for (unsigned step = 0; step < 5000; ++step) {
    const std::size_t slot = random() % live.size();
    if (!live[slot].empty()) {
      ASSERT_EQ(std::ranges::count(live[slot], static_cast<std::byte>(slot)), live[slot].size());
      ASSERT_TRUE(heap.free(live[slot].data()));
    }
    const std::size_t size = 1 + random() % (step % 100 == 0 ? MiB : KiB);
    const std::size_t alignment = std::size_t{1} << random() % 12;
    live[slot] = {heap.allocate(size, alignment), size};
    ASSERT_EQ(address_of(live[slot].data()) % alignment, 0);
    std::ranges::fill(live[slot], static_cast<std::byte>(slot));
  }
}

TEST_F(HeapTest, AReferenceLeadsToTheSameBytesInTheFile) {
  std::ignore = heap.allocate(3 * MiB);
  std::byte* memory = heap.allocate(3 * MiB);
  store(memory + 100, 42L);
  const HeapRef ref = heap.ref_of(memory, 3 * MiB) + 100;
  long seen = 0;
  const auto offset = static_cast<off_t>(table[segment_of(ref)].file_offset + offset_of(ref));
  ASSERT_EQ(pread(file, &seen, sizeof seen, offset), sizeof seen);
  EXPECT_EQ(seen, 42);
  EXPECT_EQ(heap.ref_of(&seen), HeapRef::none);
  EXPECT_FALSE(heap.free(&seen));
}

TEST_F(HeapTest, RefusesPastItsLimitAndReturnsFreedPages) {
  EXPECT_EQ(heap.allocate(SIZE_MAX - 5), nullptr);
  std::byte* memory = heap.allocate(70 * MiB);
  EXPECT_EQ(heap.allocate(140 * MiB), nullptr);
  std::memset(memory, 1, 70 * MiB);
  EXPECT_GE(resident(), 70 * MiB);
  heap.free(memory);
  EXPECT_EQ(resident(), 0);
}

TEST_F(HeapTest, ZeroedMemoryShowsNothingOfItsLastUse) {
  for (const std::size_t size : {std::size_t{100}, 2 * MiB + 100}) {
    std::byte* used = heap.allocate(size);
    std::memset(used, 1, size);
    heap.free(used);
    const std::span zeroed{heap.allocate_zeroed(size, cache_line), size};
    ASSERT_EQ(zeroed.data(), used);
    EXPECT_EQ(std::ranges::count(zeroed, std::byte{0}), size);
  }
}

TEST_F(HeapTest, AForkedChildHasItsOwnCopy) {
  std::byte* memory = heap.allocate(70 * MiB);
  store(memory, 1L);
  heap.before_fork();
  const pid_t child = fork();
  heap.after_fork(child == 0);
  if (child == 0) {
    const long seen = load<long>(memory);
    store(memory + 8, 3L);
    heap.free(memory);
    _exit(static_cast<int>(seen));
  }
  store(memory, 2L);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 1);
  EXPECT_EQ(load<long>(memory), 2);
  EXPECT_EQ(load<long>(memory + 8), 0);
}

}  // namespace
}  // namespace godwit::shm
