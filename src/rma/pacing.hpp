// A program may spin on calls that never wait, so every so often one lets all else advance.
#pragma once

#include "counters.hpp"

namespace godwit::rma {

inline constexpr std::uint64_t calls_per_progress = 128;

/// The program has lately made a call that is typical of waiting for another rank. Only a hint.
[[gnu::visibility("hidden")]] extern std::atomic<bool> seems_to_wait;

[[gnu::always_inline]] inline void note_waiting() {
  if (!seems_to_wait.load(std::memory_order_relaxed)) {
    seems_to_wait.store(true, std::memory_order_relaxed);
  }
}

void let_others_advance(std::uint64_t calls);

/// Counts one such call. The caller holds no lock.
[[gnu::always_inline]] inline void share_the_core() {
  const std::uint64_t calls = counters::Tally::step(counters::tally().calls);
  if (calls % calls_per_progress == 0) [[unlikely]] {
    let_others_advance(calls);
  }
}

/// For the shortest ways. The call that is due to run Open MPI's loop has to take a longer one.
[[gnu::always_inline]] inline bool progress_is_due() {
  return (counters::only_tally.calls.load(std::memory_order_relaxed) + 1) % calls_per_progress == 0;
}

}  // namespace godwit::rma
