// The lock that MPI_Win_lock takes, built from fetch-and-add and compare-and-swap alone.
//
// Writers that must wait queue by ticket. A reader lets waiting writers go first, but only until
// one of them has the lock, so neither kind starves. After `courtesy` it goes first regardless:
// the readers that a writer waits for may themselves be waiting for this one.
#pragma once

#include <array>
#include <cstdint>

#include "godwit/core/memory.hpp"
#include "godwit/mca/threads.hpp"

namespace godwit::rma {

enum class LockWord : std::uint8_t { state, next_ticket, serving };

/// One rank's lock in one window. Starts as zeros.
struct alignas(line_pair) LockWords {
  std::array<std::atomic<std::uint64_t>, 3> words;

  // Sequentially consistent: a lock orders its holders' loads and stores, and so does an unlock.
  std::uint64_t fetch_add(LockWord word, std::uint64_t operand) {
    return at(word).fetch_add(operand);
  }
  std::uint64_t compare_swap(LockWord word, std::uint64_t expected, std::uint64_t desired) {
    at(word).compare_exchange_strong(expected, desired);
    return expected;
  }
  std::uint64_t read(LockWord word) { return at(word).load(); }

 private:
  std::atomic<std::uint64_t>& at(LockWord word) { return words[static_cast<std::size_t>(word)]; }
};

/// `Words` has fetch_add(word, operand), compare_swap(word, expected, desired) and read(word),
/// which return the old value, and pause(attempt, waiters ahead).
template <class Words>
class WindowLock {
 public:
  static constexpr std::uint64_t reader = 1;
  static constexpr std::uint64_t waiting_writer = std::uint64_t{1} << 31;
  static constexpr std::uint64_t writer = std::uint64_t{1} << 63;
  static constexpr std::uint64_t courtesy = 20'000'000;  // Nanoseconds.

  explicit WindowLock(Words& words) : words_{words} {}

  /// With `insist`, waiting writers are no reason to fail.
  [[nodiscard]] bool try_lock_shared(bool insist) {
    if (add(reader) < (insist ? writer : waiting_writer)) return true;
    add(-reader);
    return false;
  }

  void lock_shared() {
    std::uint64_t state = add(reader);
    unsigned attempt = 0;
    if (only_waiting_writers(state)) {
      add(-reader);
      for (const std::uint64_t start = mca::now();
           only_waiting_writers(state) && mca::now() - start < courtesy;) {
        state = read_after_pause(LockWord::state, attempt++, 0);
      }
      state = add(reader);
    }
    // The count stays raised, so no other writer can follow this one.
    for (attempt = 0; state >= writer;) state = read_after_pause(LockWord::state, attempt++, 0);
  }

  [[nodiscard]] bool try_lock_exclusive() {
    return words_.compare_swap(LockWord::state, 0, writer) == 0;
  }

  void lock_exclusive() {
    if (try_lock_exclusive()) return;
    add(waiting_writer);
    const std::uint64_t ticket = words_.fetch_add(LockWord::next_ticket, 1);
    unsigned attempt = 0;
    for (std::uint64_t serving = words_.read(LockWord::serving); serving != ticket;) {
      serving = read_after_pause(LockWord::serving, attempt++, ticket - serving);
    }
    attempt = 0;
    for (std::uint64_t state = words_.read(LockWord::state);;) {
      if (state >= writer || state % waiting_writer != 0) {
        state = read_after_pause(LockWord::state, attempt++, 0);
        continue;
      }
      const std::uint64_t seen =
          words_.compare_swap(LockWord::state, state, state - waiting_writer + writer);
      if (seen == state) break;
      state = seen;
    }
    words_.fetch_add(LockWord::serving, 1);
  }

  /// What to add to the state word to unlock.
  [[nodiscard]] static std::uint64_t release(bool exclusive) {
    return exclusive ? -writer : -reader;
  }

 private:
  static bool only_waiting_writers(std::uint64_t state) {
    return state >= waiting_writer && state < writer;
  }
  std::uint64_t add(std::uint64_t operand) { return words_.fetch_add(LockWord::state, operand); }
  std::uint64_t read_after_pause(LockWord word, unsigned attempt, std::uint64_t ahead) {
    words_.pause(attempt, ahead);
    return words_.read(word);
  }

  Words& words_;
};

}  // namespace godwit::rma
