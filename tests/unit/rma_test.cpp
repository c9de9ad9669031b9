// The one-sided engine's pure parts: commands, range locks and the window lock.
#include <gtest/gtest.h>

#include <thread>

#include "random_layout.hpp"
#include "src/rma/batch.hpp"
#include "src/rma/window_lock.hpp"

namespace godwit::rma {
namespace {

using Bytes = std::vector<std::byte>;

Bytes random_bytes(std::mt19937& random, std::size_t count) {
  Bytes bytes(count);
  for (std::byte& each : bytes) each = static_cast<std::byte>(random());
  return bytes;
}

/// Writes the operation down in batches of `room` bytes, performs them, and returns their results.
Bytes perform_in_batches(const Operation& operation, std::size_t room) {
  RangeLocks locks{};
  Bytes batch(room);
  Bytes results;
  for (Remainder rest{operation, 0}; rest.bytes > 0;) {
    BatchWriter writer;
    writer.start(batch);
    while (rest.bytes > 0 && writer.add(rest)) {
    }
    EXPECT_LE(writer.commands().size() + writer.result_bytes(), room);
    results.resize(results.size() + writer.result_bytes());
    BatchReader reader{writer.commands(), results.data() + results.size() - writer.result_bytes()};
    while (!reader.done()) reader.perform_next(locks);
  }
  return results;
}

TEST(BatchTest, AnyOperationCutIntoAnyBatchesHasItsPlainEffect) {
  const std::array<Effect, 6> effects{{{Action::put},
                                       {Action::get},
                                       {Action::accumulate, {Op::sum, Element::int64}},
                                       {Action::fetch, {Op::sum, Element::int32}},
                                       {Action::fetch, {Op::no_op, Element::int16}},
                                       {Action::fetch, {Op::maxloc, Element::short_int}}}};
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random{seed};
    const Effect effect = effects[seed % effects.size()];
    const RandomLayout shape{random, effect.reduction.element_size()};
    const std::size_t bytes = shape.layout.bytes;
    const Bytes source = random_bytes(random, bytes);
    Bytes target = random_bytes(random, shape.layout.high);

    Bytes old;
    for (const std::size_t offset : shape.offsets) old.push_back(target[offset]);
    Bytes updated = old;
    if (!effect.only_reads()) effect.reduction.kernel()(updated.data(), source.data(), bytes);
    Bytes expected = target;
    for (std::size_t i = 0; i < bytes; ++i) expected[shape.offsets[i]] = updated[i];

    const Operation operation{effect,
                              bytes,
                              {address_of(target.data()), shape.layout},
                              Buffer::of_bytes(source.data(), bytes)};
    const Bytes results = perform_in_batches(operation, 512 + 8 * (random() % 1000));
    ASSERT_EQ(target, expected) << "seed " << seed;
    ASSERT_EQ(results, effect.has_result() ? old : Bytes{}) << "seed " << seed;
  }
}

TEST(RangeLocksTest, AMaskHasTheStripeOfEveryAddressInItsRange) {
  std::mt19937 random{3};
  for (int round = 0; round < 1000; ++round) {
    const Address low = random();
    const Address high = low + 1 + random() % (20 * RangeLocks::granule);
    RangeLocks::Mask expected = 1U << RangeLocks::stripe_of(high - 1);
    for (Address at = low; at < high; at += RangeLocks::granule)
      expected |= 1U << RangeLocks::stripe_of(at);
    ASSERT_EQ(RangeLocks::mask(low, high), expected);
  }
}

TEST(RangeLocksTest, SingleAndBulkAccumulatesLoseNothing) {
  constexpr std::size_t count = RangeLocks::granule / 4;  // So the block has several stripes.
  constexpr std::int64_t rounds = 200;
  RangeLocks locks{};
  std::vector<std::int64_t> target(count);
  const std::vector<std::int64_t> ones(count, 1);
  auto add = [&](std::size_t first, std::size_t elements, std::int64_t times) {
    const Piece piece{{Action::accumulate, {Op::sum, Element::int64}},
                      8 * elements,
                      address_of(&target[first]),
                      reinterpret_cast<const std::byte*>(ones.data())};
    while (times-- > 0) perform(piece, 0, &locks);
  };
  {
    const std::jthread bulk{add, 0, count, rounds};
    const std::jthread single{add, count - 1, 1, 500 * rounds};
    const std::jthread rival{add, count - 1, 1, 500 * rounds};
  }
  EXPECT_EQ(target.front(), rounds);
  EXPECT_EQ(target.back(), 1001 * rounds);
}

TEST(RangeLocksTest, AStripeOpensForRivalsAndClosesForABlock) {
  RangeLocks locks{};
  alignas(16) std::array<double, 2> target{};
  const std::array<double, 2> ones{1, 1};
  double old = 0;
  Piece piece{{Action::accumulate, {Op::sum, Element::float64}},
              8,
              address_of(target.data()),
              reinterpret_cast<const std::byte*>(ones.data()),
              reinterpret_cast<std::byte*>(&old)};
  const RangeLocks::Lock& stripe = locks.stripes[RangeLocks::stripe_of(piece.target)];
  for (std::size_t round = 0; round < 100; ++round) {
    RangeLocks::place_on_node = round % 2;
    perform(piece, 0, &locks);
  }
  EXPECT_TRUE(stripe.open);
  piece.effect.action = Action::fetch;
  perform(piece, 0, &locks);
  EXPECT_EQ(old, 100);
  piece.effect.action = Action::accumulate;
  piece.bytes = 16;
  perform(piece, 0, &locks);
  EXPECT_FALSE(stripe.open);
  EXPECT_EQ(target, (std::array<double, 2>{102, 1}));
}

struct PlainWords {
  std::atomic<std::uint64_t>& at(LockWord word) {
    return lock.words[static_cast<std::size_t>(word)];
  }
  std::uint64_t fetch_add(LockWord word, std::uint64_t operand) {
    return at(word).fetch_add(operand);
  }
  std::uint64_t read(LockWord word) { return at(word); }
  std::uint64_t compare_swap(LockWord word, std::uint64_t expected, std::uint64_t desired) {
    at(word).compare_exchange_strong(expected, desired);
    return expected;
  }
  static void pause(unsigned /*attempt*/, std::uint64_t /*ahead*/) { std::this_thread::yield(); }
  void unlock(bool exclusive) {
    fetch_add(LockWord::state, WindowLock<PlainWords>::release(exclusive));
  }

  LockWords lock{};
};

TEST(WindowLockTest, AWriterExcludesAllOthers) {
  constexpr int rounds = 300;
  PlainWords words;
  std::array<int, 2> pair{};
  auto work = [&](bool exclusive) {
    for (int round = 0; round < rounds; ++round) {
      WindowLock lock{words};
      exclusive ? lock.lock_exclusive() : lock.lock_shared();
      EXPECT_EQ(pair[0], pair[1]);
      if (exclusive) {
        ++pair[0];
        if (round % 16 == 0) std::this_thread::yield();
        ++pair[1];
      }
      words.unlock(exclusive);
    }
  };
  {
    const std::array<std::jthread, 4> threads{std::jthread{work, true}, std::jthread{work, true},
                                              std::jthread{work, false}, std::jthread{work, false}};
  }
  EXPECT_EQ(pair[1], 2 * rounds);
  EXPECT_EQ(words.read(LockWord::state), 0);
}

TEST(WindowLockTest, AReaderYieldsToAWaitingWriterButNotForEver) {
  PlainWords words;
  WindowLock lock{words};
  lock.lock_shared();
  const std::jthread writer{[&] { lock.lock_exclusive(); }};
  while (words.read(LockWord::next_ticket) == 0) std::this_thread::yield();
  EXPECT_FALSE(lock.try_lock_shared(false));
  lock.lock_shared();  // The first reader may be waiting for this one.
  words.unlock(false);
  words.unlock(false);
}

}  // namespace
}  // namespace godwit::rma
