// Several threads of each rank use windows at once.
#include "window.h"

enum { THREADS = 3, ROUNDS = 12 };

// The window holds one shared counter, then one word for each thread.
static void put_fetch_get(int id, void* argument) {
  const Window* w = argument;
  const MPI_Aint own = int_at(w, next, 1 + id);
  for (int round = 0, last = -1; round < ROUNDS; round++) {
    int value = 1000 * id + round, copy = -1, ticket = -1;
    MPI_Request request;
    MPI_Put(&value, 1, MPI_INT, next, own, 1, MPI_INT, w->win);
    MPI_Fetch_and_op(&(int){1}, &ticket, MPI_INT, next, w->first[next], MPI_SUM, w->win);
    if (id == 0) {
      MPI_Win_flush_all(w->win);
    } else {
      MPI_Win_flush(next, w->win);
    }
    CHECK(ticket > last, "ticket %d came after %d", ticket, last);
    last = ticket;
    MPI_Rget(&copy, 1, MPI_INT, next, own, 1, MPI_INT, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(copy, value);
  }
}

WINDOW_CASE(threads_share_an_epoch, sizeof(int[1 + THREADS]), .tags = "threads,representative") {
  MPI_Win_lock_all(0, w->win);
  run_threads(THREADS, put_fetch_get, (void*)w);
  window_settle(w);
  CHECK_EQ(*(int*)w->base, THREADS * ROUNDS);
  MPI_Win_unlock_all(w->win);
}

static void increment_under_lock(const Window* w, int target) {
  for (int round = 0; round < ROUNDS / 3; round++) {
    int value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w->win);
    MPI_Get(&value, 1, MPI_INT, target, w->first[target], 1, MPI_INT, w->win);
    MPI_Win_flush(target, w->win);
    value++;
    MPI_Put(&value, 1, MPI_INT, target, w->first[target], 1, MPI_INT, w->win);
    MPI_Win_unlock(target, w->win);
  }
}

static void lock_own_target(int id, void* argument) { increment_under_lock(argument, id); }

WINDOW_CASE(threads_lock_different_targets, sizeof(int), .tags = "threads") {
  const int targets = size < THREADS ? size : THREADS;
  run_threads(targets, lock_own_target, (void*)w);
  MPI_Barrier(comm);
  CHECK_EQ(*(int*)w->base, rank < targets ? size * (ROUNDS / 3) : 0);
}

static void use_own_windows(int id, void* argument) {
  static const Flavor flavors[] = {ALLOCATE, CREATE, DYNAMIC_MALLOC, CREATE_MALLOC};
  MPI_Comm own = ((MPI_Comm*)argument)[id];
  for (int round = 0; round < 2; round++) {
    Window w = window_open(own, flavors[(id + round) % 4], sizeof(int), MPI_INFO_NULL);
    increment_under_lock(&w, next);
    MPI_Barrier(own);
    CHECK_EQ(*(int*)w.base, ROUNDS / 3);
    window_close(&w);
  }
}

CASE(threads_make_their_own_windows, .tags = "threads") {
  MPI_Comm copies[THREADS];
  for (int id = 0; id < THREADS; id++) MPI_Comm_dup(comm, &copies[id]);
  run_threads(THREADS, use_own_windows, copies);
  for (int id = 0; id < THREADS; id++) MPI_Comm_free(&copies[id]);
}
