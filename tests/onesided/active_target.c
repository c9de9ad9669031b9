// Fence, and post, start, complete, wait and test, with their assertions.
#include "window.h"

enum { ROUNDS = 6 };

// A put of one epoch must not land before the target has left the epoch before.
WINDOW_CASE(fence_separates_epochs, 2 * sizeof(int), .tags = "representative") {
  int* mine = w->base;
  MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
  for (int round = 1; round <= ROUNDS; round++) {
    int seen = -1;
    MPI_Put(&round, 1, MPI_INT, next, int_at(w, next, 0), 1, MPI_INT, w->win);
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT, w->win);
    MPI_Get(&seen, 1, MPI_INT, previous, int_at(w, previous, 0), 1, MPI_INT, w->win);
    if (rank == 0 && round == 2) nap(2);
    CHECK_EQ(mine[0], round);
    MPI_Win_fence(round == ROUNDS ? MPI_MODE_NOSUCCEED : 0, w->win);
    CHECK_EQ(seen, round);
  }
}

// MPI_MODE_NOPRECEDE may skip the barrier, but a fast rank's access must still await a slow one.
WINDOW_CASE(fence_awaits_a_late_target, 2 * sizeof(int)) {
  int *mine = w->base, seen = -1;
  if (rank == 0) nap(3);
  mine[0] = -1;
  mine[1] = 50 + rank;
  MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
  MPI_Put(&rank, 1, MPI_INT, next, int_at(w, next, 0), 1, MPI_INT, w->win);
  MPI_Get(&seen, 1, MPI_INT, next, int_at(w, next, 1), 1, MPI_INT, w->win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
  MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, w->win);
  CHECK_EQ(mine[0], previous);
  CHECK_EQ(seen, 50 + next);
}

// A fence that no operation follows opens no epoch, so any other kind may come next.
WINDOW_CASE(other_epochs_follow_a_plain_fence, sizeof(int)) {
  for (Sync sync = POST_START; sync < SYNCS; sync++) {
    const int value = 10 * rank + (int)sync;
    MPI_Win_fence(0, w->win);
    epoch_open(w, sync);
    MPI_Put(&value, 1, MPI_INT, next, w->first[next], 1, MPI_INT, w->win);
    epoch_close(w, sync);
    CHECK_EQ(*(int*)w->base, 10 * previous + (int)sync);
  }
}

WINDOW_CASE(flush_in_fence_epoch, sizeof(int), .tags = "beyond_stock") {
  const int value = 9 + rank;
  int seen = -1;
  epoch_open(w, FENCE);
  MPI_Put(&value, 1, MPI_INT, next, w->first[next], 1, MPI_INT, w->win);
  MPI_Win_flush(next, w->win);
  MPI_Get(&seen, 1, MPI_INT, next, w->first[next], 1, MPI_INT, w->win);
  MPI_Win_flush_local_all(w->win);
  CHECK_EQ(seen, value);
  epoch_close(w, FENCE);
}

WINDOW_CASE(post_start_changing_groups, sizeof(int), .tags = "representative") {
  MPI_Win_post(MPI_GROUP_EMPTY, 0, w->win);
  MPI_Win_start(MPI_GROUP_EMPTY, 0, w->win);
  MPI_Win_complete(w->win);
  MPI_Win_wait(w->win);

  for (int shift = 1; shift <= ROUNDS; shift++) {  // Some shifts aim at the rank itself.
    const int to = (rank + shift) % size, from = (rank + ROUNDS * size - shift) % size;
    int value = 100 * shift + rank, done = 1;
    MPI_Group origins = group_of(from), targets = group_of(to);
    MPI_Win_post(origins, 0, w->win);
    MPI_Win_test(w->win, &done);
    CHECK(!done, "the exposure epoch ended before its origin started");
    MPI_Barrier(comm);

    MPI_Win_start(targets, 0, w->win);
    MPI_Put(&value, 1, MPI_INT, to, w->first[to], 1, MPI_INT, w->win);
    MPI_Win_complete(w->win);
    for (; !done; sched_yield()) MPI_Win_test(w->win, &done);
    CHECK_EQ(*(int*)w->base, 100 * shift + from);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
  }
}

// Nothing but the epochs orders the ranks, and only some of the targets are accessed.
WINDOW_CASE(post_start_with_everybody, MAX_RANKS * sizeof(int)) {
  int* mine = w->base;
  MPI_Group all;
  MPI_Win_get_group(w->win, &all);
  for (int round = 1; round <= ROUNDS; round++) {
    if (rank == 0 && round == 2) nap(2);
    fill_with(mine, size, 0);
    MPI_Win_post(all, 0, w->win);
    MPI_Win_start(all, 0, w->win);
    for (int target = round % 2; target < size; target += 2) {
      MPI_Put(&round, 1, MPI_INT, target, int_at(w, target, rank), 1, MPI_INT, w->win);
    }
    MPI_Win_complete(w->win);
    MPI_Win_wait(w->win);
    CHECK_ALL(mine, size, rank % 2 == round % 2 ? round : 0);
  }
  MPI_Group_free(&all);
}

WINDOW_CASE(post_start_assertions, 2 * sizeof(int), .tags = "beyond_stock") {
  MPI_Group origin = group_of(previous), target = group_of(next);
  for (int round = 0; round < 4; round++) {
    const int unchecked = round % 2 ? 0 : MPI_MODE_NOCHECK;
    int seen = -1;
    *(int*)w->base = 10 * round + rank;
    MPI_Win_post(origin, unchecked | MPI_MODE_NOPUT, w->win);
    if (unchecked) MPI_Barrier(comm);
    MPI_Win_start(target, unchecked, w->win);
    MPI_Get(&seen, 1, MPI_INT, next, w->first[next], 1, MPI_INT, w->win);
    MPI_Win_complete(w->win);
    MPI_Win_wait(w->win);
    CHECK_EQ(seen, 10 * round + next);
  }
  MPI_Group_free(&origin);
  MPI_Group_free(&target);
}

// Every target posts at once, but the origin visits one at a time, so posts arrive early.
WINDOW_CASE(early_posts_are_kept, sizeof(int), .min_ranks = 2) {
  for (int round = 1; round <= 2; round++) {
    for (int target = size - 1; rank == 0 && target > 0; target--) {
      MPI_Group group = group_of(target);
      MPI_Win_start(group, 0, w->win);
      MPI_Put(&round, 1, MPI_INT, target, w->first[target], 1, MPI_INT, w->win);
      MPI_Win_complete(w->win);
      MPI_Group_free(&group);
    }
    if (rank == 0) continue;
    MPI_Group group = group_of(0);
    MPI_Win_post(group, 0, w->win);
    MPI_Win_wait(w->win);
    CHECK_EQ(*(int*)w->base, round);
    MPI_Group_free(&group);
  }
}

enum { LARGE = 100000 };

// The standard's example: the origin must finish while the target waits in a receive.
WINDOW_CASE(complete_while_target_receives, LARGE * sizeof(int), .ranks = 2) {
  static int out[LARGE];
  MPI_Group peer = group_of(next);
  if (rank == 0) {
    fill(out, LARGE, 3);
    MPI_Win_start(peer, 0, w->win);
    MPI_Put(out, LARGE, MPI_INT, 1, w->first[1], LARGE, MPI_INT, w->win);
    MPI_Win_complete(w->win);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
  } else {
    MPI_Win_post(peer, 0, w->win);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Win_wait(w->win);
    CHECK_FILLED(w->base, LARGE, 3);
  }
  MPI_Group_free(&peer);
}
