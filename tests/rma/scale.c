// What a window and its synchronisation cost each rank when every peer is across the network.
// With --verbose, rank 0 prints the figures of docs/one-sided.md.
#include <malloc.h>

#include "window.h"

enum { WINDOWS = 400 };

static void show(const char* what, long figure) {
  if (rank == 0 && option("verbose") != NULL) printf("%d ranks: %s: %ld\n", size, what, figure);
}

static long messages(void) {
  return (long)(counter("godwit_rma_signals") + counter("godwit_rma_lock_updates"));
}

static long rounds_of_dissemination(void) {
  long rounds = 0;
  while (1L << rounds < size) ++rounds;
  return rounds;
}

CASE(synchronisation_does_not_visit_every_rank, .tags = "scale", .min_ranks = 2) {
  Window w = window_open(comm, ALLOCATE, 1024, MPI_INFO_NULL);
  const long limits[SYNCS] = {[FENCE] = 2 * rounds_of_dissemination(),
                              [POST_START] = 2,
                              [LOCK_EXCLUSIVE] = 2,
                              [LOCK_SHARED] = 2,
                              [LOCK_ALL] = 4};
  const char* names[SYNCS] = {"messages for two fences", "for post, start, complete and wait",
                              "for an exclusive lock and unlock", "for a shared lock and unlock",
                              "for lock_all, one target and unlock_all"};
  for (Sync sync = FENCE; sync < SYNCS; ++sync) {
    set_step("%s", names[sync]);
    MPI_Group origins = group_of(previous);
    MPI_Group targets = group_of(next);
    MPI_Barrier(comm);
    const long before = messages();
    if (sync == FENCE) MPI_Win_fence(0, w.win);
    if (sync == POST_START) MPI_Win_post(origins, 0, w.win);
    if (sync == POST_START) MPI_Win_start(targets, 0, w.win);
    if (sync == LOCK_EXCLUSIVE) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, w.win);
    if (sync == LOCK_SHARED) MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w.win);
    if (sync == LOCK_ALL) MPI_Win_lock_all(0, w.win);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, w.win);
    if (sync == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    if (sync == POST_START) MPI_Win_complete(w.win);
    if (sync == POST_START) MPI_Win_wait(w.win);
    if (sync == LOCK_EXCLUSIVE || sync == LOCK_SHARED) MPI_Win_unlock(next, w.win);
    if (sync == LOCK_ALL) MPI_Win_unlock_all(w.win);
    const long sent = messages() - before;
    show(names[sync], sent);
    CHECK(sent > 0 && sent <= limits[sync], "%ld messages, where %ld should do", sent,
          limits[sync]);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
  }
  window_close(&w);
}

/// The C heap's bytes in use, and the resident pages of shared memory.
static long bytes_held(void) {
  long shared_kib = 0;
  char line[128];
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status) != NULL) {
    if (strncmp(line, "RssShmem:", 9) == 0) shared_kib = strtol(line + 9, NULL, 10);
  }
  fclose(status);
  const struct mallinfo2 heap = mallinfo2();
  return (long)(heap.uordblks + heap.hblkhd) + 1024 * shared_kib;
}

CASE(a_window_holds_no_table_of_ranks, .tags = "scale", .min_ranks = 2) {
  static MPI_Win windows[2 * WINDOWS];
  static int memory[32];
  long before = 0;
  // The first half fills the queues that Open MPI's collectives use.
  for (int i = 0; i < 2 * WINDOWS; ++i) {
    if (i == WINDOWS) before = bytes_held();
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, comm, &windows[i]);
    restart_watchdog();
  }
  const long idle = bytes_held();
  for (int i = WINDOWS; i < 2 * WINDOWS; ++i) {
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, windows[i]);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, windows[i]);
    MPI_Win_unlock(next, windows[i]);
  }
  const long for_each_target = (bytes_held() - idle) / WINDOWS;
  show("bytes for each window", (idle - before) / WINDOWS);
  show("more for each target addressed", for_each_target);
  CHECK((idle - before) / WINDOWS < 16384, "a window takes %ld bytes", (idle - before) / WINDOWS);
  CHECK(for_each_target < 2048, "a target takes %ld bytes", for_each_target);
  for (int i = 0; i < 2 * WINDOWS; ++i) MPI_Win_free(&windows[i]);
}
