// Epochs finish while the target is outside MPI, and a rank that spins in MPI starves nobody.
#include "shape.h"
#include "window.h"

enum { DATA, COUNTER, SWAPPED, DONE, BULK, ELEMENTS = 6000, WORDS = BULK + 3 * ELEMENTS };

static void act_on_absent_target(const Window* w) {
  static int out[ELEMENTS], in[ELEMENTS];
  int value = 42, one = 1, zero = 0, old[2], copy;
  Shape column = shape_make(COLUMN, ELEMENTS);
  const MPI_Aint bulk = int_at(w, 1, BULK);
  fill_with(out, ELEMENTS, 4);
  nap(5);  // Lets the target leave MPI.
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w->win);
  MPI_Put(&value, 1, MPI_INT, 1, int_at(w, 1, DATA), 1, MPI_INT, w->win);
  MPI_Put(out, ELEMENTS, MPI_INT, 1, bulk, 1, column.type, w->win);
  MPI_Fetch_and_op(&one, &old[0], MPI_INT, 1, int_at(w, 1, COUNTER), MPI_SUM, w->win);
  MPI_Compare_and_swap(&one, &zero, &old[1], MPI_INT, 1, int_at(w, 1, SWAPPED), w->win);
  MPI_Win_flush(1, w->win);
  MPI_Get(&copy, 1, MPI_INT, 1, int_at(w, 1, DATA), 1, MPI_INT, w->win);
  MPI_Accumulate(out, ELEMENTS, MPI_INT, 1, bulk, 1, column.type, MPI_SUM, w->win);
  MPI_Win_unlock(1, w->win);
  CHECK_ALL(old, 2, 0);
  CHECK_EQ(copy, value);

  MPI_Request request;
  MPI_Win_lock_all(0, w->win);
  MPI_Rget(in, ELEMENTS, MPI_INT, 1, bulk, 1, column.type, w->win, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_ALL(in, ELEMENTS, 8);
  MPI_Put(&one, 1, MPI_INT, 1, int_at(w, 1, DONE), 1, MPI_INT, w->win);
  MPI_Win_unlock_all(w->win);
  shape_free(&column);
}

// If the origin needed the target's help, the watchdog would end the job.
WINDOW_CASE(target_stays_outside_mpi, WORDS * sizeof(int), .tags = "absent_target,beyond_stock",
            .ranks = 2) {
  volatile int* words = w->base;
  if (rank == 0) {
    act_on_absent_target(w);
    return;
  }
  while (!words[DONE]) nap(1);
  CHECK_EQ(words[DATA], 42);
  CHECK_EQ(words[COUNTER], 1);
  CHECK_EQ(words[SWAPPED], 1);
}

// The target keeps entering and leaving MPI, so either side may carry out any one operation.
WINDOW_CASE(target_comes_and_goes, 2 * sizeof(int), .tags = "contention", .min_ranks = 2) {
  enum { BATCHES = 30, BATCH = 5 };
  const int one = 1;
  MPI_Request all_done;
  MPI_Win_lock_all(0, w->win);
  for (int batch = 0; rank != 0 && batch < BATCHES; batch++) {
    for (int i = 0; i < BATCH; i++) {
      MPI_Accumulate(&one, 1, MPI_INT, 0, w->first[0], 1, MPI_INT, MPI_SUM, w->win);
    }
    MPI_Win_flush(0, w->win);
  }
  MPI_Ibarrier(comm, &all_done);
  for (int done = 0, turn = 0; !done; turn++) {
    const double back = now() + (rank == 0 ? turn % 8 * 3e-6 : 0);
    while (now() < back) continue;
    MPI_Test(&all_done, &done, MPI_STATUS_IGNORE);
  }
  MPI_Win_sync(w->win);
  CHECK_EQ(*(int*)w->base, rank == 0 ? (size - 1) * BATCHES * BATCH : 0);
  MPI_Win_unlock_all(w->win);
}

typedef enum {
  BY_SYNC,
  BY_FLUSH,
  BY_FLUSH_ALL,
  BY_FLUSH_LOCAL,
  BY_LOCK,
  BY_REQUEST,
  BY_FETCH,
  SPINS
} Spin;

static void spin_once(const Window* w, Spin spin) {
  int seen;
  MPI_Request request;
  switch (spin) {
    case BY_SYNC: MPI_Win_sync(w->win); break;
    case BY_FLUSH: MPI_Win_flush(rank, w->win); break;
    case BY_FLUSH_ALL: MPI_Win_flush_all(w->win); break;
    case BY_FLUSH_LOCAL: MPI_Win_flush_local(rank, w->win); break;
    case BY_LOCK:
      MPI_Win_unlock(rank, w->win);
      MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w->win);
      break;
    case BY_REQUEST:
      MPI_Rget_accumulate(NULL, 0, MPI_INT, &seen, 1, MPI_INT, rank, int_at(w, rank, SPINS), 1,
                          MPI_INT, MPI_NO_OP, w->win, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      break;
    default:
      MPI_Fetch_and_op(NULL, &seen, MPI_INT, rank, int_at(w, rank, SPINS), MPI_NO_OP, w->win);
      MPI_Win_flush(rank, w->win);
  }
}

// The flag follows a synchronous send, which only the spinning rank's progress can complete.
WINDOW_CASE(spinning_rank_makes_progress, (SPINS + 1) * sizeof(int), .tags = "beyond_stock",
            .ranks = 2) {
  volatile int* flags = w->base;
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
  for (Spin spin = 0; spin < SPINS; spin++) {
    int value = 70 + (int)spin;
    set_step("spin %d", spin);
    if (rank == 0) {
      MPI_Request request;
      MPI_Irecv(&value, 1, MPI_INT, 1, 0, comm, &request);
      MPI_Send(NULL, 0, MPI_INT, 1, 1, comm);
      while (!flags[spin]) spin_once(w, spin);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      CHECK_EQ(flags[spin], value);
    } else {
      MPI_Recv(NULL, 0, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE);
      MPI_Ssend(&value, 1, MPI_INT, 0, 0, comm);
      MPI_Put(&value, 1, MPI_INT, 0, int_at(w, 0, spin), 1, MPI_INT, w->win);
      MPI_Win_flush(0, w->win);
    }
  }
  MPI_Win_unlock(0, w->win);
}
