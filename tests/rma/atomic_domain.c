// Local and distant ranks contend for a rank that is not the first on its node. Its lock lies in
// the first rank's memory, and the emulated adapter's atomics lose updates against a processor's.
#include "window.h"

enum { ROUNDS = 150, WIDE = 100 };

/// The last rank, which must share its node with an earlier one.
static int contended_rank(void) {
  MPI_Comm node;
  int place = 0;
  MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &place);
  MPI_Comm_free(&node);
  CHECK(!on_one_node(comm) && (rank != size - 1 || place > 0), "this needs two nodes of two ranks");
  return size - 1;
}

static void check_total(const Window* w, int target, long total) {
  MPI_Barrier(comm);
  long value = -1;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w->win);  // Hangs if a lock word lost an update.
  MPI_Get(&value, 1, MPI_LONG, target, w->first[target], 1, MPI_LONG, w->win);
  MPI_Win_unlock(target, w->win);
  CHECK_EQ(value, total);
}

CASE(locks_of_a_later_rank, .tags = "atomic_domain") {
  const int target = contended_rank();
  Window w = window_open(comm, ALLOCATE, sizeof(long[WIDE]), MPI_INFO_NULL);
  for (int round = 0; round < ROUNDS; ++round) {
    long value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w.win);
    MPI_Get(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, w.win);
    MPI_Win_flush(target, w.win);
    ++value;
    MPI_Put(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, w.win);
    MPI_Win_unlock(target, w.win);
    for (int again = 0; again < 4; ++again) {
      MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w.win);
      MPI_Win_unlock(target, w.win);
    }
  }
  check_total(&w, target, (long)ROUNDS * size);
  window_close(&w);
}

// The small window takes the adapter's atomics, and the wide one range locks.
CASE(counters_of_a_later_rank, .tags = "atomic_domain") {
  const int target = contended_rank();
  for (int words = 1; words <= WIDE; words *= WIDE) {
    Window w = window_open(comm, ALLOCATE, (MPI_Aint)sizeof(long) * words, MPI_INFO_NULL);
    const long one = 1;
    MPI_Win_lock_all(0, w.win);
    for (long round = 0, last = -1, old = 0; round < 4L * ROUNDS; ++round, last = old) {
      MPI_Fetch_and_op(&one, &old, MPI_LONG, target, 0, MPI_SUM, w.win);
      MPI_Win_flush(target, w.win);
      CHECK(old > last, "the counter went from %ld to %ld", last, old);
    }
    MPI_Win_unlock_all(w.win);
    check_total(&w, target, 4L * ROUNDS * size);
    window_close(&w);
  }
}
