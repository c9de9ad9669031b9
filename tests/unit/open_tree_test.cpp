#include "src/net/open_tree.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "godwit/core/extent_allocator.hpp"

namespace godwit::net {
namespace {

using Value = std::vector<std::byte>;
using Model = std::map<DirectoryKey, Value>;
using Answer = std::optional<std::pair<DirectoryKey, Value>>;

class Arena final : public TreeStorage {
 public:
  static constexpr Place root_place{.bytes = sizeof(TreeNode)};
  static constexpr std::size_t size = 16 * MiB;

  Arena() { extents_.add(sizeof(TreeNode), size - sizeof(TreeNode)); }

  Place allocate(std::size_t bytes) override {
    if (allocations_left-- == 0) throw std::bad_alloc{};
    ++pieces;
    return {.offset = *extents_.allocate(round_up(bytes + 1, 8), 8), .bytes = bytes, .present = 1};
  }
  void free(Place place) override { pieces -= extents_.free(place.offset) != 0; }
  [[nodiscard]] std::byte* pointer(Place place) const override { return &memory_[place.offset]; }
  [[nodiscard]] TreeNode& root() const { return *reinterpret_cast<TreeNode*>(memory_.get()); }

  /// Races with the owner on purpose, as a network adapter does.
  [[gnu::no_sanitize("thread")]] void read(TreeWalk& walk, std::size_t first,
                                           std::size_t bytes) const {
    const volatile std::byte* from = pointer(walk.wanted());
    auto* to = static_cast<std::byte*>(walk.buffer());
    const std::size_t end = std::min<std::size_t>(first + bytes, walk.wanted().bytes);
    for (std::size_t i = first; i < end; ++i) to[i] = from[i];
  }

  Answer search(const DirectoryKey& key, int* reads = nullptr) const {
    TreeWalk walk{root_place, key};
    for (; !walk.over(); walk.examine()) {
      read(walk, 0, walk.wanted().bytes);
      if (reads != nullptr) ++*reads;
    }
    return answer_of(walk);
  }

  static Answer answer_of(const TreeWalk& walk) {
    if (!walk.found()) return {};
    return {{walk.found()->key, walk.found()->value}};
  }

  std::size_t allocations_left = SIZE_MAX;
  std::size_t pieces = 0;

 private:
  std::unique_ptr<std::byte[]> memory_{new std::byte[size]};
  ExtentAllocator extents_;
};

Answer search(const Model& model, const DirectoryKey& key) {
  const auto above = model.upper_bound(key);
  if (above == model.begin()) return {};
  return *std::prev(above);
}

DirectoryKey key_of(std::uint64_t number) { return {number / 64, number / 4 % 16, number % 4}; }

Value value_of(std::uint64_t number) {
  Value value(number % 41);
  for (std::byte& byte : value) byte = static_cast<std::byte>(number = number * 31 + 7);
  return value;
}

struct OpenTreeTest : testing::Test {
  void put(std::uint64_t number, bool present) {
    const DirectoryKey key = key_of(number);
    if (!present) {
      tree->erase(key);
      model.erase(key);
    } else if (!model.contains(key)) {
      const Value value = value_of(random());
      tree->insert(key, value);
      model[key] = value;
    }
  }

  Arena arena;
  std::optional<OpenTree> tree{std::in_place, arena, arena.root()};
  Model model;
  std::mt19937_64 random{1};
};

TEST_F(OpenTreeTest, AgreesWithAMapWhileItGrowsAndShrinks) {
  constexpr std::uint64_t keys = 2000;
  for (const unsigned percent_inserted : {90, 0, 60, 2}) {
    for (int step = 0; step < 12000; ++step) {
      put(random() % keys, random() % 100 < percent_inserted);
      const DirectoryKey key = key_of(random() % (keys + 9));
      ASSERT_EQ(arena.search(key), search(model, key));
    }
  }
  tree.reset();
  EXPECT_EQ(arena.pieces, 0U);
}

TEST_F(OpenTreeTest, FindsOneOfAHundredThousandKeysInFiveReads) {
  for (std::uint64_t number = 1; number <= 100'000; ++number) {
    tree->insert(key_of(number), value_of(8));
  }
  int reads = 0;
  EXPECT_EQ(arena.search(key_of(77'777), &reads)->first, key_of(77'777));
  EXPECT_EQ(reads, 5);
}

TEST_F(OpenTreeTest, ChangesNothingWhenMemoryIsShort) {
  int failures = 0;
  for (std::uint64_t number = 0; number < 3000; ++number) {
    arena.allocations_left = random() % 3;
    try {
      put(number, true);
    } catch (const std::bad_alloc&) {
      ++failures;
    }
    ASSERT_EQ(arena.search(key_of(number)), search(model, key_of(number)));
  }
  EXPECT_GT(failures, 0);
}

TEST_F(OpenTreeTest, ReadsInAnyOrderAmidChangesGiveAnAnswerThatWasTrue) {
  constexpr std::uint64_t keys = 900;
  constexpr std::size_t part_bytes = 56;
  for (int round = 0; round < 3000; ++round) {
    const std::uint64_t number = random() % keys;
    std::vector<Answer> truths{search(model, key_of(number))};
    TreeWalk walk{Arena::root_place, key_of(number)};
    for (; !walk.over(); walk.examine()) {
      std::vector<std::size_t> parts(walk.wanted().bytes / part_bytes + 1);
      std::iota(parts.begin(), parts.end(), 0);
      std::ranges::shuffle(parts, random);
      for (const std::size_t part : parts) {
        arena.read(walk, part * part_bytes, part_bytes);
        if (random() % 25 != 0) continue;
        // A burst near the key splits or empties its leaf.
        const bool present = random() % 2 == 0;
        for (std::uint64_t changes = random() % 60; changes > 0; --changes) {
          put((number + keys - 15 + random() % 30) % keys, present);
          truths.push_back(search(model, key_of(number)));
        }
      }
    }
    ASSERT_NE(std::ranges::find(truths, Arena::answer_of(walk)), truths.end()) << round;
  }
}

TEST_F(OpenTreeTest, AConcurrentReaderFindsTheKeysThatStay) {
  constexpr std::uint64_t keys = 1500;
  constexpr std::uint64_t spacing = 50;
  for (std::uint64_t n = 0; n < keys; n += spacing) tree->insert(key_of(n), value_of(n));
  std::jthread owner{[this](const std::stop_token& token) {
    for (std::uint64_t step = 0; !token.stop_requested(); ++step) {
      const std::uint64_t number = random() % keys;
      if (number % spacing != 0) put(number, step / 8000 % 2 == 0);
    }
  }};
  for (std::uint64_t step = 0; step < 20000; ++step) {
    const std::uint64_t number = step * spacing % keys;
    ASSERT_EQ(arena.search(key_of(number)), Answer({key_of(number), value_of(number)}));
  }
}

}  // namespace
}  // namespace godwit::net
