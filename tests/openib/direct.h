// Drives the openib module itself, below any pml or osc. In a job whose own messages go over tcp,
// a case's first operation meets an endpoint that has never been connected.
#pragma once

#include "harness.h"
#include "verbs_emulator.h"

enum { KEY_BYTES = 32, SLICE = 1 << 16 };

typedef struct Remote {
  uint64_t base;
  char keys[KEY_BYTES];
} Remote;

/// Registered memory with one slice for each rank to write, and where the other ranks' lies.
typedef struct Region {
  char* base;
  struct mca_btl_base_registration_handle_t* keys;
  Remote remote[MAX_RANKS];
} Region;

/// The largest put that needs no registration.
size_t inline_limit(void);
/// Fails unless the module offers exactly add and compare-and-swap.
bool atomics_mix_with_cpu(void);
void make_progress(void);
void flush_module(void);

/// Collective. The memory starts as zeros, and has a spare slice after those of the ranks.
Region region_open(void);
void region_close(Region* region);
char* slice_of(const Region* region, int writer);

// Each starts one operation on this rank's slice at `target`; `await_all` waits for all of them.
void start_put(Region* region, int target, size_t offset, void* from, size_t bytes);
void start_get(Region* region, int target, size_t offset, void* to, size_t bytes);
void start_add(Region* region, int target, size_t offset, void* old, uint64_t amount);
void await_all(void);

/// Each message checks itself on arrival: its sender, its addressee and its bytes.
void listen_for_messages(void (*after_each)(int number));
void send_message(int target, int number, size_t bytes);
void await_messages(int count);

/// The emulator's counters; fails without it.
struct verbs_emulator_counters counted(void);
