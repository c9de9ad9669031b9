#include "process.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "events.hpp"
#include "objects.hpp"

namespace emulator {
namespace {

constexpr Nanoseconds kBurialInterval = 200 * kMillisecond;
constexpr int kPollsThatMakeAWait = 64;

Local* joined = nullptr;  // Never freed: the agent thread runs until the process ends.
thread_local bool this_thread_counts = false;
thread_local int polls_since_post = 0;

void start_thread(void* (*body)(void*), void* argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  if (pthread_create(&thread, nullptr, body, argument) != 0) die("cannot start a thread");
  pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

struct AgentStart {
  Process* process;
  sem_t running;
};

// Does what an adapter does while the process is busy elsewhere: retries, delayed work, events.
void* run_agent(void* argument) {
  auto* start = static_cast<AgentStart*>(argument);
  Process& process = *start->process;
  pthread_mutex_lock(&process.life);
  sem_post(&start->running);
  for (Nanoseconds next_burial = 0;;) {
    Nanoseconds alarm = 0;
    {
      const Locked locked;
      if (now() >= next_burial) {
        bury_the_dead();
        next_burial = now() + kBurialInterval;
      }
      local().next_alarm = 0;  // Keeps set_alarm from waking a thread that is awake.
      alarm = local().next_alarm = std::min(next_burial, advance_waiting());
      update_descriptors();
    }
    const timespec until = to_timespec(alarm);
    sem_clockwait(&process.attention, CLOCK_MONOTONIC, &until);
  }
}

// Takes no lock: the process that asks holds it.
void* run_atomics(void* argument) {
  Process& process = *static_cast<Process*>(argument);
  for (;;) {
    if (sem_wait(&process.atomic_asked) != 0) continue;
    process.atomic_result = apply_with_cpu(process.atomic);
    sem_post(&process.atomic_done);
  }
}

void configure(const char* text) {
  joined->settings = parse_settings(text != nullptr ? text : "");
  joined->random_state = joined->settings.seed;
  if (joined->settings.atomics_mix && !joined->process->runs_atomics) {
    start_thread(run_atomics, joined->process);
    joined->process->runs_atomics = true;
  }
}

void join() {
  static const int forks_start_afresh = pthread_atfork(nullptr, nullptr, [] { joined = nullptr; });
  if (forks_start_afresh != 0) die("pthread_atfork failed");
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Under Yama, peers could not copy otherwise.
  Process& process = fabric().processes.add({.pid = getpid()});
  init_robust_mutex(process.life);
  for (sem_t* semaphore : {&process.attention, &process.atomic_asked, &process.atomic_done}) {
    sem_init(semaphore, 1, 0);
  }
  joined = new Local{.process = &process};
  configure(std::getenv("VERBS_EMULATOR"));
  AgentStart start{&process};
  sem_init(&start.running, 0, 0);
  start_thread(run_agent, &start);
  while (sem_wait(&start.running) != 0) {
  }
}

void read_counters(verbs_emulator_counters* counters) {
  const Locked locked;
  Local& self = local();
  if (self.counts_round_trips && self.process->hop >= fabric().first_hop) {
    self.counters.traffic.round_trips = (self.process->hop - fabric().first_hop + 1) / 2;
  }
  this_thread_counts = false;
  *counters = self.counters;
}

void start_counting() {
  const Locked locked;
  local().counters.traffic = {};
  local().counts_round_trips = this_thread_counts = true;
  fabric().last_hop += 2;  // Past every acknowledgement that is still to be polled.
  local().process->hop = fabric().first_hop = fabric().last_hop;
}

void reconfigure(const char* text) {
  const Locked locked;
  local();
  configure(text);
}

__attribute__((destructor)) void report() {
  if (joined == nullptr || !joined->settings.report) return;
  const auto& sent = joined->counters.traffic;
  std::fprintf(stderr,
               "verbs emulator: doorbells=%" PRIu64 " sends=%" PRIu64 " writes=%" PRIu64
               " reads=%" PRIu64 " atomics=%" PRIu64 " datagrams=%" PRIu64 " over_xrc=%" PRIu64
               " bytes=%" PRIu64 " receiver_not_ready=%" PRIu64 " injected_failures=%" PRIu64 "\n",
               sent.doorbells, sent.sends, sent.writes, sent.reads,
               sent.fetch_adds + sent.compare_swaps, sent.datagrams, sent.over_xrc, sent.bytes,
               sent.receiver_not_ready, sent.injected_failures);
}

}  // namespace

Nanoseconds now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

Local& local() {
  if (joined == nullptr) join();
  return *joined;
}

std::uint64_t random_below(std::uint64_t bound) {
  std::uint64_t& state = local().random_state;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (state >> 33) % bound;
}

void set_alarm(Nanoseconds time) {
  if (time >= local().next_alarm) return;
  local().next_alarm = time;
  sem_post(&local().process->attention);
}

void explain(const char* reason) {
  if (settings().verbose) std::fprintf(stderr, "verbs emulator [%d]: %s\n", getpid(), reason);
}

int refuse(int error, const char* reason) {
  explain(reason);
  return errno = error;
}

std::nullptr_t refuse_object(int error, const char* reason) {
  refuse(error, reason);
  return nullptr;
}

Hop hop_of_new_request() {
  polls_since_post = 0;
  const Hop reached = local().process->hop;
  if (reached == 0 || reached < fabric().first_hop) return 0;
  fabric().last_hop = std::max(fabric().last_hop, reached + 1);
  return reached + 1;
}

void reach(Process& process, Hop hop) { process.hop = std::max(process.hop, hop); }

bool hides_completions() {
  if (!this_thread_counts || polls_since_post >= kPollsThatMakeAWait) return false;
  ++polls_since_post;
  return true;
}

}  // namespace emulator

extern "C" {
extern const verbs_emulator_controls verbs_emulator_controls_v1;
const verbs_emulator_controls verbs_emulator_controls_v1 = {
    emulator::read_counters, emulator::start_counting, emulator::reconfigure};
}
