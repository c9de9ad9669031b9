// This process's part in the fabric.
#pragma once

#include <cerrno>
#include <map>
#include <set>

#include "fabric.hpp"
#include "settings.hpp"
#include "verbs_emulator.h"

namespace emulator {

constexpr int kMaxDevices = 4;

using Nanoseconds = std::int64_t;
constexpr Nanoseconds kMicrosecond = 1000;
constexpr Nanoseconds kMillisecond = 1000 * kMicrosecond;
constexpr Nanoseconds kNever = INT64_MAX;
Nanoseconds now();
inline timespec to_timespec(Nanoseconds time) {
  return {time / 1'000'000'000, time % 1'000'000'000};
}

struct Qp;

struct Local {
  Process* process = nullptr;
  Settings settings;
  verbs_emulator_counters counters{};
  std::uint64_t random_state = 0;
  bool counts_round_trips = false;
  std::set<Qp*> waiting;            ///< Queue pairs with work requests that are not yet done.
  Nanoseconds next_alarm = kNever;  ///< When the agent thread wakes of its own accord.
  std::map<void*, unsigned> unacknowledged;  ///< Events, by their object.
  ibv_context* cm_context = nullptr;
};

/// Joins the fabric at the first call, and at the first call after a fork.
Local& local();
inline Settings& settings() { return local().settings; }
inline Handle this_process() { return local().process->self; }

/// Repeats for a given seed.
std::uint64_t random_below(std::uint64_t bound);

/// Has the agent thread go on with the waiting queue pairs no later than `time`.
void set_alarm(Nanoseconds time);

/// Says why a call or a work request fails, if the user asked for that.
void explain(const char* reason);

/// Explains, sets errno and returns `error`.
int refuse(int error, const char* reason);
std::nullptr_t refuse_object(int error, const char* reason);

// The counting of round trips.
Hop hop_of_new_request();
void reach(Process& process, Hop hop);
bool hides_completions();

}  // namespace emulator
