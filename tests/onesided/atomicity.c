// Accumulates from many ranks and threads lose no update, and one origin's keep their order.
#include "window.h"

// The target is the last rank, which on two nodes is not the first of its node.
static int owner(void) { return size - 1; }

enum { N = 300, SLOT = 7, ROUNDS = 12, THREADS = 3 };

WINDOW_CASE(sums_of_doubles_overlap, N * sizeof(double), .tags = "contention") {
  double ones[N], *sums = w->base;
  const MPI_Aint at = w->first[owner()], slot_at = at + SLOT * (MPI_Aint)sizeof(double);
  MPI_Datatype at_slot;
  MPI_Type_create_indexed_block(1, 1, (int[]){SLOT}, MPI_DOUBLE, &at_slot);
  MPI_Type_commit(&at_slot);
  for (int i = 0; i < N; i++) ones[i] = 1;
  MPI_Win_lock_all(0, w->win);
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Accumulate(ones, N, MPI_DOUBLE, owner(), at, N, MPI_DOUBLE, MPI_SUM, w->win);
    MPI_Accumulate(ones, 1, MPI_DOUBLE, owner(), slot_at, 1, MPI_DOUBLE, MPI_SUM, w->win);
    MPI_Accumulate(ones, 1, at_slot, owner(), at, 1, at_slot, MPI_SUM, w->win);
  }
  window_settle(w);
  for (int i = 0; rank == owner() && i < N; i++) {
    CHECK_EQ(sums[i], size * ROUNDS * (i == SLOT ? 3 : 1));
  }
  MPI_Win_unlock_all(w->win);
  MPI_Type_free(&at_slot);
}

enum { WIDE = 3000, HOT = 4, BURST = 25 };

// Adds 1 to every element and BURST more to a few, with calls of one element and of all.
static void mix_atomics_with_bulk(int id, void* argument) {
  const Window* w = argument;
  const MPI_Aint at = w->first[owner()];
  long *ones = allocate(WIDE, sizeof(long)), seen[BURST], last = -1;
  for (int i = 0; i < WIDE; i++) ones[i] = 1;
  for (int round = 0; round < ROUNDS; round++) {
    const MPI_Aint hot = at + round % HOT * (WIDE / HOT) * (MPI_Aint)sizeof(long);
    const int bulk_turn = (7 * rank + 3 * id + round) % BURST;
    for (int i = 0; i < BURST; i++) {
      MPI_Fetch_and_op(ones, &seen[i], MPI_LONG, owner(), hot, MPI_SUM, w->win);
      if (i != bulk_turn) continue;
      MPI_Accumulate(ones, WIDE, MPI_LONG, owner(), at, WIDE, MPI_LONG, MPI_SUM, w->win);
    }
    MPI_Win_flush(owner(), w->win);
    for (int i = 0; i < BURST; last = seen[i++]) {
      CHECK(i == 0 || seen[i] > last + (i - 1 == bulk_turn), "fetched %ld after %ld", seen[i],
            last);
    }
  }
  free(ones);
}

static void check_mixed(const Window* w, int threads) {
  MPI_Win_lock_all(0, w->win);
  if (threads == 1) {
    mix_atomics_with_bulk(0, (void*)w);
  } else {
    run_threads(threads, mix_atomics_with_bulk, (void*)w);
  }
  window_settle(w);
  for (int i = 0; rank == owner() && i < WIDE; i++) {
    const int each = ROUNDS + (i % (WIDE / HOT) ? 0 : ROUNDS / HOT * BURST);
    CHECK_EQ(((long*)w->base)[i], size * threads * each);
  }
  MPI_Win_unlock_all(w->win);
}

WINDOW_CASE(atomics_mixed_with_bulk, WIDE * sizeof(long), .tags = "contention") {
  check_mixed(w, 1);
}

WINDOW_CASE(atomics_mixed_with_bulk_from_threads, WIDE * sizeof(long),
            .tags = "contention,threads") {
  check_mixed(w, THREADS);
}

static void count_every_way(const Window* w) {
  const MPI_Aint at = w->first[owner()];
  long one = 1, first, second, seen, guess = 0;
  MPI_Win_lock_all(0, w->win);
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Fetch_and_op(&one, &first, MPI_LONG, owner(), at, MPI_SUM, w->win);
    MPI_Accumulate(&one, 1, MPI_LONG, owner(), at, 1, MPI_LONG, MPI_SUM, w->win);
    MPI_Get_accumulate(&one, 1, MPI_LONG, &second, 1, MPI_LONG, owner(), at, 1, MPI_LONG, MPI_SUM,
                       w->win);
    MPI_Win_flush(owner(), w->win);
    CHECK(second >= first + 2, "fetched %ld and then %ld", first, second);
  }

  // By default, concurrent accumulates must use one operation, so the swaps come afterwards.
  window_settle(w);
  for (int won = 0; won < ROUNDS;) {
    const long offer = guess + 1;
    MPI_Compare_and_swap(&offer, &guess, &seen, MPI_LONG, owner(), at, w->win);
    MPI_Win_flush(owner(), w->win);
    won += seen == guess;
    guess = seen == guess ? offer : seen;
  }
  window_settle(w);
  MPI_Fetch_and_op(NULL, &seen, MPI_LONG, owner(), at, MPI_NO_OP, w->win);
  MPI_Win_unlock_all(w->win);
  CHECK_EQ(seen, 4 * ROUNDS * size);
}

WINDOW_CASE(counter_under_every_atomic, sizeof(long), .tags = "contention,representative") {
  count_every_way(w);
}

// These hints let an implementation choose the adapter's atomics.
CASE(counter_with_atomic_hints, .tags = "contention") {
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "accumulate_ops", "same_op_no_op");
  MPI_Info_set(info, "acc_single_intrinsic", "true");
  for (Flavor flavor = 0; flavor < FLAVORS; flavor++) {
    if (!flavor_applies(comm, flavor)) continue;
    Window w = window_open(comm, flavor, sizeof(long), info);
    count_every_way(&w);
    window_close(&w);
  }
  MPI_Info_free(&info);
}

// Each rank owns one byte of a word. An atomic that is wider than its element would undo another.
WINDOW_CASE(neighbouring_bytes, MAX_RANKS, .tags = "contention") {
  const unsigned char one = 1;
  unsigned char seen[BURST];
  MPI_Win_lock_all(0, w->win);
  for (int i = 0; i < BURST; i++) {
    MPI_Fetch_and_op(&one, &seen[i], MPI_UINT8_T, owner(), w->first[owner()] + rank, MPI_SUM,
                     w->win);
  }
  window_settle(w);
  for (int i = 0; i < BURST; i++) CHECK_EQ(seen[i], i);
  for (int i = 0; rank == owner() && i < size; i++) CHECK_EQ(((unsigned char*)w->base)[i], BURST);
  MPI_Win_unlock_all(w->win);
}

// An element that no instruction can replace at once is still never seen half written.
WINDOW_CASE(wide_element_is_never_torn, 2 * sizeof(double), .tags = "contention") {
  double offers[BURST][2], seen[BURST][2];
  MPI_Win_lock_all(0, w->win);
  for (int i = 0; i < BURST; i++) {
    offers[i][0] = offers[i][1] = 1000 * rank + i;
    MPI_Fetch_and_op(offers[i], seen[i], MPI_C_DOUBLE_COMPLEX, owner(), w->first[owner()],
                     i % 3 ? MPI_REPLACE : MPI_NO_OP, w->win);
  }
  MPI_Win_unlock_all(w->win);
  for (int i = 0; i < BURST; i++) CHECK_EQ(seen[i][1], seen[i][0]);
}

enum { STEPS = 12, LONGEST = 20000 };

// Sizes that take different routes follow each other with no flush, while the target is first in
// MPI and then away for a moment.
WINDOW_CASE(accumulates_keep_their_order, LONGEST * sizeof(long), .ranks = 2) {
  static const int counts[] = {LONGEST, 1, 300, 1, 1, 9};
  static long offers[STEPS][LONGEST];
  long seen[STEPS];
  MPI_Win_lock_all(0, w->win);
  for (int away = 0; away < 2; away++) {
    if (rank == 0 && away) nap(2);
    for (int step = 0; rank == 1 && step < STEPS; step++) {
      const int count = counts[step % 6];
      offers[step][0] = 100 * away + step + 1;
      MPI_Accumulate(offers[step], count, MPI_LONG, 0, w->first[0], count, MPI_LONG, MPI_REPLACE,
                     w->win);
      MPI_Fetch_and_op(NULL, &seen[step], MPI_LONG, 0, w->first[0], MPI_NO_OP, w->win);
    }
    window_settle(w);
    for (int step = 0; rank == 1 && step < STEPS; step++) CHECK_EQ(seen[step], offers[step][0]);
    if (rank == 0) CHECK_EQ(*(long*)w->base, 100 * away + STEPS);
    MPI_Barrier(comm);
  }
  MPI_Win_unlock_all(w->win);
}
