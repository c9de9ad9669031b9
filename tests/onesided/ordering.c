// Litmus tests: completion orders memory. Each outcome that they forbid is one that a missing
// barrier, or a flag that overtakes its data, would allow.
#include "window.h"

enum { LINE = 16, ARRIVED = 0, FIRST_FLAG = LINE, MOST_ROUNDS = 20000 };

// Keeps the two ranks within a few hundred nanoseconds of each other, where they run at once.
// Returns false on both in the same round, once rank 0 finds that the time is up.
static bool meet(const Window* w, int round, double deadline) {
  volatile int* arrived = (int*)w->base + ARRIVED + round % 2;
  const bool last = rank == 0 && (round == MOST_ROUNDS - 1 || now() > deadline);
  const int mark = last ? -1 : round + 1;
  MPI_Put(&mark, 1, MPI_INT, next, int_at(w, next, ARRIVED + round % 2), 1, MPI_INT, w->win);
  MPI_Win_flush(next, w->win);
  for (int spins = 0; *arrived != -1 && *arrived <= round; spins++) {
    MPI_Win_sync(w->win);
    if (spins > 200) sched_yield();
  }
  return !last && *arrived != -1;
}

// Each rank sets its own flag, completes that, and reads the other's. Both cannot read zero.
static void store_buffering(const Window* w, bool by_flush) {
  static int saw[MOST_ROUNDS];
  volatile int* mine = w->base;
  const double deadline = now() + (double)option_number("litmus_ms", 15) * 1e-3;
  int rounds = 0;
  MPI_Win_lock_all(0, w->win);
  for (; meet(w, rounds, deadline); rounds++) {
    const int stamp = rounds + 1;
    int seen;
    for (volatile int delay = rounds * (rank ? 7 : 13) % 64; delay > 0; delay--) continue;
    if (by_flush) {
      MPI_Put(&stamp, 1, MPI_INT, next, int_at(w, next, FIRST_FLAG), 1, MPI_INT, w->win);
      MPI_Win_flush(next, w->win);
      seen = mine[FIRST_FLAG];
    } else {
      mine[FIRST_FLAG] = stamp;
      MPI_Win_sync(w->win);
      MPI_Get(&seen, 1, MPI_INT, next, int_at(w, next, FIRST_FLAG), 1, MPI_INT, w->win);
      MPI_Win_flush(next, w->win);
    }
    saw[rounds] = seen == stamp;
  }
  MPI_Win_unlock_all(w->win);
  MPI_Allreduce(MPI_IN_PLACE, saw, rounds, MPI_INT, MPI_LOR, comm);
  for (int i = 0; i < rounds; i++) CHECK(saw[i], "in round %d, neither saw the other's store", i);
}

WINDOW_CASE(flush_orders_later_loads, sizeof(int[2][LINE]), .tags = "litmus,beyond_stock",
            .ranks = 2) {
  store_buffering(w, true);
}

WINDOW_CASE(sync_orders_later_loads, sizeof(int[2][LINE]), .tags = "litmus,beyond_stock",
            .ranks = 2) {
  store_buffering(w, false);
}

enum { BLOCK = 1 << 18 };

// The reader starts from the end, which a copy writes last.
WINDOW_CASE(flag_follows_flushed_data, sizeof(int[LINE + BLOCK]), .tags = "litmus,beyond_stock",
            .ranks = 2) {
  static int out[BLOCK];
  volatile int* mine = w->base;
  MPI_Win_lock_all(0, w->win);
  for (int count = 1, round = 1; count <= BLOCK; count *= 8, round++) {
    if (rank == round % 2) {
      fill_with(out, count, round);
      MPI_Put(out, count, MPI_INT, next, int_at(w, next, LINE), count, MPI_INT, w->win);
      MPI_Win_flush(next, w->win);
      MPI_Accumulate(&round, 1, MPI_INT, next, w->first[next], 1, MPI_INT, MPI_REPLACE, w->win);
      MPI_Win_flush(next, w->win);
      continue;
    }
    for (int spins = 0; mine[0] != round; spins++) {
      MPI_Win_sync(w->win);
      if (spins > 200) sched_yield();
    }
    MPI_Win_sync(w->win);
    for (int i = count - 1; i >= 0; i--) CHECK(mine[LINE + i] == round, "element %d is late", i);
  }
  MPI_Win_unlock_all(w->win);
}
