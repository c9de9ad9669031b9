/* What a test program, in C or C++, may ask of the verbs emulator. The program links to nothing:
 * each function returns false where the emulator is not preloaded. See docs/verbs-testing.md. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* One process's use of the emulator. */
struct verbs_emulator_counters {
  /* Totals since the process started, or since verbs_emulator_start_counting(). */
  struct verbs_emulator_traffic {
    uint64_t doorbells;     /* Calls of ibv_post_send. */
    uint64_t work_requests; /* The sum of the next six. */
    uint64_t sends, writes, reads, fetch_adds, compare_swaps, datagrams;
    uint64_t inlined, signaled, over_xrc; /* Work requests that were so. */
    uint64_t bytes;
    uint64_t registrations;
    uint64_t receiver_not_ready; /* Work requests that found no receive posted. */
    uint64_t failed_completions; /* Polled with a status other than success or flushed. */
    uint64_t injected_failures;
    uint64_t round_trips; /* Zero until verbs_emulator_start_counting(). */
  } traffic;
  /* What exists now. An XRC target counts for the process that created it. */
  struct verbs_emulator_resources {
    uint64_t rc_qps, ud_qps, xrc_send_qps, xrc_recv_qps;
    uint64_t srqs, cqs, regions, registered_bytes;
    uint64_t send_entries, receive_entries, completion_entries; /* The queues' capacities. */
  } resources;
};

/* The emulator exports one of these, as verbs_emulator_controls_v1. */
struct verbs_emulator_controls {
  void (*read)(struct verbs_emulator_counters*);
  void (*start_counting)(void);
  void (*configure)(const char*);
};

static inline const struct verbs_emulator_controls* verbs_emulator(void) {
  void* program = dlopen(NULL, RTLD_LAZY);  // NOLINT(modernize-use-nullptr): C includes this.
  void* controls = dlsym(program, "verbs_emulator_controls_v1");
  dlclose(program);
  return (const struct verbs_emulator_controls*)controls;
}

static inline bool verbs_emulator_read(struct verbs_emulator_counters* counters) {
  memset(counters, 0, sizeof *counters);
  if (!verbs_emulator()) return false;
  verbs_emulator()->read(counters);
  return true;
}

/* Zeroes this process's traffic and follows the chains of messages that it starts from now on:
 * round_trips is half the longest chain that has come back to it, acknowledgements included.
 * Until it reads the counters, the calling thread gets a completion only by polling repeatedly, so
 * a glance between two posts is not taken for a wait. One process of a job may count at a time. */
static inline bool verbs_emulator_start_counting(void) {
  if (!verbs_emulator()) return false;
  verbs_emulator()->start_counting();
  return true;
}

/* Replaces this process's settings, written as in VERBS_EMULATOR. Calls count from 1 again. */
static inline bool verbs_emulator_configure(const char* settings) {
  if (!verbs_emulator()) return false;
  verbs_emulator()->configure(settings);
  return true;
}
