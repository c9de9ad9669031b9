// Locks exclude what they should, and flushes complete what they should.
#include "window.h"

enum { ROUNDS = 4 };

// Increments two words one after the other, so an intruder would see them differ.
static void write_pair(const Window* w, int target) {
  int value;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w->win);
  MPI_Get(&value, 1, MPI_INT, target, int_at(w, target, 0), 1, MPI_INT, w->win);
  MPI_Win_flush(target, w->win);
  value++;
  MPI_Put(&value, 1, MPI_INT, target, int_at(w, target, 0), 1, MPI_INT, w->win);
  MPI_Win_flush(target, w->win);
  sched_yield();
  MPI_Put(&value, 1, MPI_INT, target, int_at(w, target, 1), 1, MPI_INT, w->win);
  MPI_Win_unlock(target, w->win);
}

static int read_pair(const Window* w, int target, bool lock_all) {
  int pair[2];
  if (lock_all) {
    MPI_Win_lock_all(0, w->win);
    MPI_Get(pair, 2, MPI_INT, target, w->first[target], 2, MPI_INT, w->win);
    MPI_Win_unlock_all(w->win);
  } else {
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w->win);
    MPI_Get(pair, 2, MPI_INT, target, w->first[target], 2, MPI_INT, w->win);
    MPI_Win_unlock(target, w->win);
  }
  CHECK_EQ(pair[1], pair[0]);
  return pair[0];
}

WINDOW_CASE(locks_exclude_each_other, 2 * sizeof(int), .tags = "contention,representative") {
  const int targets = size < 4 ? size : 4;
  for (int round = 0; round < 2 * targets; round++) {
    write_pair(w, round % targets);
    read_pair(w, round % targets, (round + rank) % 2);
  }
  MPI_Barrier(comm);
  CHECK_EQ(read_pair(w, rank % targets, false), 2 * size);
}

// A lock on one's own window protects loads and stores, so it cannot be taken lazily.
WINDOW_CASE(own_lock_protects_stores, 2 * sizeof(int), .tags = "contention") {
  volatile int* mine = w->base;
  const int owner = size - 1;
  for (int round = 0; round < ROUNDS; round++) {
    if (rank != owner) {
      write_pair(w, owner);
      read_pair(w, owner, round % 2);
      continue;
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w->win);
    CHECK_EQ(mine[1], mine[0]);
    mine[0]++;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &(int){0}, MPI_STATUS_IGNORE);
    sched_yield();
    mine[1]++;
    MPI_Win_unlock(rank, w->win);
  }
  MPI_Barrier(comm);
  CHECK_EQ(read_pair(w, owner, false), ROUNDS * size);
}

// Every rank holds the lock across a barrier, which only shared locks allow.
WINDOW_CASE(shared_locks_coexist, sizeof(int)) {
  const int one = 1;
  int seen;
  if (rank % 2) {
    MPI_Win_lock_all(0, w->win);
  } else {
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
  }
  MPI_Fetch_and_op(&one, &seen, MPI_INT, 0, w->first[0], MPI_SUM, w->win);
  MPI_Win_flush(0, w->win);
  MPI_Barrier(comm);
  MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, w->first[0], MPI_NO_OP, w->win);
  if (rank % 2) {
    MPI_Win_unlock_all(w->win);
  } else {
    MPI_Win_unlock(0, w->win);
  }
  CHECK_EQ(seen, size);
}

WINDOW_CASE(several_locks_at_once, MAX_RANKS * sizeof(int)) {
  const int value = rank + 1;
  for (int target = 0; target < size; target++) MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w->win);
  for (int target = 0; target < size; target++) {
    MPI_Put(&value, 1, MPI_INT, target, int_at(w, target, rank), 1, MPI_INT, w->win);
  }
  window_settle(w);
  CHECK_FILLED(w->base, size, 1);
  for (int i = 0; i < size; i++) MPI_Win_unlock((rank + i) % size, w->win);
}

WINDOW_CASE(unchecked_and_empty_epochs, sizeof(int)) {
  const int one = 1;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, MPI_MODE_NOCHECK, w->win);
  MPI_Accumulate(&one, 1, MPI_INT, next, w->first[next], 1, MPI_INT, MPI_SUM, w->win);
  MPI_Win_unlock(next, w->win);
  MPI_Barrier(comm);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, w->win);
  MPI_Accumulate(&one, 1, MPI_INT, next, w->first[next], 1, MPI_INT, MPI_SUM, w->win);
  MPI_Win_unlock_all(w->win);
  MPI_Barrier(comm);

  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
  MPI_Win_flush(0, w->win);
  MPI_Win_unlock(0, w->win);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w->win);
  CHECK_EQ(*(int*)w->base, 2);
  MPI_Win_unlock(rank, w->win);
}

enum { BLOCK = 20000 };

// After a flush the data is at the target, so that a third rank that is told so reads it there.
WINDOW_CASE(flush_completes_at_the_target, BLOCK * sizeof(int), .tags = "representative") {
  static int out[BLOCK];
  const int written_by_previous = (previous + 2) % size;
  const int target = (rank + 2) % size;
  MPI_Win_lock_all(0, w->win);
  for (int round = 1; round <= 2; round++) {
    int last = -1;
    fill(out, BLOCK, round);
    MPI_Put(out, BLOCK, MPI_INT, target, w->first[target], BLOCK, MPI_INT, w->win);
    if (round == 1) {
      MPI_Win_flush(target, w->win);
    } else {
      MPI_Win_flush_all(w->win);
    }
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 0, NULL, 0, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Get(&last, 1, MPI_INT, written_by_previous, int_at(w, written_by_previous, BLOCK - 1), 1,
            MPI_INT, w->win);
    MPI_Win_flush(written_by_previous, w->win);
    CHECK_EQ(last, round + BLOCK - 1);
    MPI_Barrier(comm);
  }
  MPI_Win_unlock_all(w->win);
}

// A queue lock of the kind that libraries build. TAIL and BEHIND hold rank + 1, or 0 for nobody.
enum { TAIL, BEHIND, GRANTED, COUNTER, WORDS };

static int fetch(const Window* w, int owner, int word, int value, MPI_Op op) {
  int old;
  MPI_Fetch_and_op(&value, &old, MPI_INT, owner, int_at(w, owner, word), op, w->win);
  MPI_Win_flush(owner, w->win);
  return old;
}

static int swap_tail(const Window* w, int expected, int value) {
  int old;
  MPI_Compare_and_swap(&value, &expected, &old, MPI_INT, 0, int_at(w, 0, TAIL), w->win);
  MPI_Win_flush(0, w->win);
  return old;
}

static void acquire(const Window* w) {
  int ahead = 0;
  fetch(w, rank, BEHIND, 0, MPI_REPLACE);
  fetch(w, rank, GRANTED, 0, MPI_REPLACE);
  for (int seen; (seen = swap_tail(w, ahead, rank + 1)) != ahead;) ahead = seen;
  if (ahead) fetch(w, ahead - 1, BEHIND, rank + 1, MPI_REPLACE);
  while (ahead && !fetch(w, rank, GRANTED, 0, MPI_NO_OP)) sched_yield();
}

static void release(const Window* w) {
  int behind;
  if (swap_tail(w, rank + 1, 0) == rank + 1) return;
  while (!(behind = fetch(w, rank, BEHIND, 0, MPI_NO_OP))) sched_yield();
  fetch(w, behind - 1, GRANTED, 1, MPI_REPLACE);
}

WINDOW_CASE(queue_lock_from_atomics, WORDS * sizeof(int), .tags = "contention") {
  const int owner = size - 1;
  MPI_Win_lock_all(0, w->win);
  for (int round = 0; round < ROUNDS; round++) {
    acquire(w);
    fetch(w, owner, COUNTER, fetch(w, owner, COUNTER, 0, MPI_NO_OP) + 1, MPI_REPLACE);
    release(w);
  }
  MPI_Barrier(comm);
  CHECK_EQ(fetch(w, owner, COUNTER, 0, MPI_NO_OP), size * ROUNDS);
  MPI_Win_unlock_all(w->win);
}

// MPI_Win_free must wait for an origin that has yet to lock.
CASE(free_awaits_late_origins, .min_ranks = 2) {
  int word = 0;
  MPI_Win win;
  MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, comm, &win);
  if (rank != 0) {
    nap(3);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Accumulate(&(int){1}, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_unlock(0, win);
  }
  MPI_Win_free(&win);
  CHECK_EQ(word, rank == 0 ? size - 1 : 0);
}
