// Each communication call, under each kind of epoch.
#include "window.h"

enum { N = 50, BYTES = (N + 2) * sizeof(int), GUARD = -1 };

// The window holds N integers between two guards.
static int* prepare(const Window* w, int first) {
  int* words = w->base;
  words[0] = words[N + 1] = GUARD;
  fill(words + 1, N, first);
  return words + 1;
}

static void finish(const Window* w, Sync sync) {
  epoch_close(w, sync);
  CHECK_EQ(((int*)w->base)[0], GUARD);
  CHECK_EQ(((int*)w->base)[N + 1], GUARD);
}

WINDOW_CASE(put, BYTES, .tags = "representative") {
  for (Sync sync = 0; sync < SYNCS; sync++) {
    int out[N], *mine = prepare(w, 0);
    fill(out, N, 1000 * rank + 100);
    epoch_open(w, sync);
    MPI_Put(out, 1, MPI_INT, next, int_at(w, next, 1), 1, MPI_INT, w->win);
    MPI_Put(out + 1, N - 1, MPI_INT, next, int_at(w, next, 2), N - 1, MPI_INT, w->win);
    finish(w, sync);
    CHECK_FILLED(mine, N, 1000 * previous + 100);
  }
}

WINDOW_CASE(get, BYTES, .tags = "representative") {
  for (Sync sync = 0; sync < SYNCS; sync++) {
    int in[N] = {0}, *mine = prepare(w, 1000 * rank + (int)sync);
    epoch_open(w, sync);
    MPI_Get(in, 1, MPI_INT, next, int_at(w, next, 1), 1, MPI_INT, w->win);
    MPI_Get(in + 1, N - 1, MPI_INT, next, int_at(w, next, 2), N - 1, MPI_INT, w->win);
    finish(w, sync);
    CHECK_FILLED(in, N, 1000 * next + (int)sync);
    CHECK_FILLED(mine, N, 1000 * rank + (int)sync);
  }
}

WINDOW_CASE(accumulate, BYTES, .tags = "representative") {
  for (Sync sync = 0; sync < SYNCS; sync++) {
    int out[N], *mine = prepare(w, 5);
    fill_with(out, N, rank + 1);
    epoch_open(w, sync);
    MPI_Accumulate(out, N, MPI_INT, next, int_at(w, next, 1), N, MPI_INT, MPI_SUM, w->win);
    MPI_Accumulate(out, 1, MPI_INT, next, int_at(w, next, 1), 1, MPI_INT, MPI_SUM, w->win);
    MPI_Accumulate(out, N - 1, MPI_INT, next, int_at(w, next, 2), N - 1, MPI_INT, MPI_SUM, w->win);
    finish(w, sync);
    CHECK_FILLED(mine, N, 5 + 2 * (previous + 1));
  }
}

WINDOW_CASE(get_accumulate, BYTES, .tags = "representative") {
  for (Sync sync = 0; sync < SYNCS; sync++) {
    int out[N], before[N], after[N], *mine = prepare(w, 100 * rank);
    const MPI_Aint at = int_at(w, next, 1);
    fill_with(out, N, 7);
    epoch_open(w, sync);
    MPI_Get_accumulate(out, N, MPI_INT, before, N, MPI_INT, next, at, N, MPI_INT, MPI_SUM, w->win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, after, N, MPI_INT, next, at, N, MPI_INT,
                       MPI_NO_OP, w->win);
    finish(w, sync);
    CHECK_FILLED(before, N, 100 * next);
    CHECK_FILLED(after, N, 100 * next + 7);
    CHECK_FILLED(mine, N, 100 * rank + 7);
  }
}

WINDOW_CASE(fetch_and_op, BYTES, .tags = "representative") {
  for (Sync sync = 0; sync < SYNCS; sync++) {
    const int three = 3;
    int seen[3], *mine = prepare(w, 100 * rank);
    epoch_open(w, sync);
    MPI_Fetch_and_op(&three, &seen[0], MPI_INT, next, int_at(w, next, 1), MPI_SUM, w->win);
    MPI_Fetch_and_op(NULL, &seen[1], MPI_INT, next, int_at(w, next, 1), MPI_NO_OP, w->win);
    MPI_Fetch_and_op(&three, &seen[2], MPI_INT, next, int_at(w, next, 2), MPI_REPLACE, w->win);
    finish(w, sync);
    CHECK_EQ(seen[0], 100 * next);
    CHECK_EQ(seen[1], 100 * next + 3);
    CHECK_EQ(seen[2], 100 * next + 1);
    CHECK_EQ(mine[0], 100 * rank + 3);
    CHECK_EQ(mine[1], 3);
    CHECK_FILLED(mine + 2, N - 2, 100 * rank + 2);
  }
}

WINDOW_CASE(compare_and_swap, BYTES, .tags = "representative") {
  for (Sync sync = 0; sync < SYNCS; sync++) {
    const int expected = 100 * next, offer = -5;
    int seen[2], *mine = prepare(w, 100 * rank);
    epoch_open(w, sync);
    MPI_Compare_and_swap(&offer, &expected, &seen[0], MPI_INT, next, int_at(w, next, 1), w->win);
    MPI_Compare_and_swap(&offer, &expected, &seen[1], MPI_INT, next, int_at(w, next, 2), w->win);
    finish(w, sync);
    CHECK_FILLED(seen, 2, expected);
    CHECK_EQ(mine[0], offer);
    CHECK_FILLED(mine + 1, N - 1, 100 * rank + 1);
  }
}

static void use_requests(const Window* w, Sync sync) {
  enum { PART = 10 };
  int out[PART], sevens[PART], got[PART], fetched[PART], *mine = prepare(w, 100 * rank);
  MPI_Request requests[4];
  fill(out, PART, 5000 + rank);
  fill_with(sevens, PART, 7);
  epoch_open(w, sync);
  MPI_Rput(out, PART, MPI_INT, next, int_at(w, next, 1), PART, MPI_INT, w->win, &requests[0]);
  MPI_Rget(got, PART, MPI_INT, next, int_at(w, next, 1 + PART), PART, MPI_INT, w->win,
           &requests[1]);
  MPI_Raccumulate(sevens, PART, MPI_INT, next, int_at(w, next, 1 + 2 * PART), PART, MPI_INT,
                  MPI_SUM, w->win, &requests[2]);
  MPI_Rget_accumulate(sevens, PART, MPI_INT, fetched, PART, MPI_INT, next,
                      int_at(w, next, 1 + 3 * PART), PART, MPI_INT, MPI_SUM, w->win, &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
  CHECK_FILLED(got, PART, 100 * next + PART);
  CHECK_FILLED(fetched, PART, 100 * next + 3 * PART);
  fill_with(out, PART, 0);
  fill_with(sevens, PART, 0);
  finish(w, sync);
  CHECK_FILLED(mine, PART, 5000 + previous);
  CHECK_FILLED(mine + 2 * PART, 2 * PART, 100 * rank + 2 * PART + 7);
}

WINDOW_CASE(request_calls, BYTES, .tags = "representative,requests") {
  for (Sync sync = LOCK_EXCLUSIVE; sync < SYNCS; sync++) use_requests(w, sync);
}

WINDOW_CASE(request_calls_in_fence_epoch, BYTES, .tags = "beyond_stock,requests") {
  use_requests(w, FENCE);
}
