#include "load.h"
#include "usage.h"
#include "window.h"

static const Flavor flavors[] = {ALLOCATE, CREATE, DYNAMIC, CREATE_MALLOC, DYNAMIC_MALLOC};

static void put_number(const Window* w, int number) {
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w->win);
  MPI_Put(&number, 1, MPI_INT, next, w->first[next], 1, MPI_INT, w->win);
  MPI_Win_unlock(next, w->win);
}

LOAD_CASE(live_windows, 10000) {
  Window* all = allocate(count, sizeof *all);
  for (int i = 0; i < count; i++) all[i] = window_open(comm, flavors[i % 5], 64, MPI_INFO_NULL);
  for (int i = 0; i < count; i++) put_number(&all[i], i + 1);
  MPI_Barrier(comm);
  note_peak();
  for (int i = 0; i < count; i++) {
    CHECK_EQ(*(int*)all[i].base, i + 1);
    window_close(&all[i]);
  }
  free(all);
}

LOAD_CASE(windows_made_and_freed, 1000000) {
  const long before = resident_bytes();
  for (int i = 0; i < count; i++) {
    Window w = window_open(comm, flavors[i % 5], 64, MPI_INFO_NULL);
    put_number(&w, i + 1);
    MPI_Barrier(comm);
    CHECK_EQ(*(int*)w.base, i + 1);
    window_close(&w);
  }
  CHECK(resident_bytes() - before < 16 << 20, "freed windows leave memory behind");
}

LOAD_CASE(outstanding_gets, 1000000) {
  Window w = window_open(comm, CREATE_MALLOC, count * (long)sizeof(int), MPI_INFO_NULL);
  MPI_Request* requests = allocate(count, sizeof(MPI_Request));
  int* got = allocate(count, sizeof(int));
  fill(w.base, count, 1);
  epoch_open(&w, LOCK_ALL);
  for (int i = 0; i < count; i++) {
    MPI_Rget(&got[i], 1, MPI_INT, next, int_at(&w, next, i), 1, MPI_INT, w.win, &requests[i]);
  }
  note_peak();
  MPI_Waitall((int)count, requests, MPI_STATUSES_IGNORE);
  CHECK_FILLED(got, count, 1);
  epoch_close(&w, LOCK_ALL);
  window_close(&w);
  free(got);
  free(requests);
}

// Every other block goes first, which leaves as many holes as can be.
LOAD_CASE(live_allocations, 1000000) {
  int** blocks = allocate(count, sizeof *blocks);
  for (int i = 0; i < count; i++) {
    MPI_Alloc_mem(i % 100 ? 4 + i % 500 : 20000, MPI_INFO_NULL, &blocks[i]);
    *blocks[i] = i;
  }
  note_peak();
  for (int odd = 0; odd < 2; odd++) {
    for (int i = odd; i < count; i += 2) {
      CHECK_EQ(*blocks[i], i);
      MPI_Free_mem(blocks[i]);
    }
  }
  free(blocks);
}

// The regions are attached in a scattered order, and a gap follows each.
LOAD_CASE(attached_regions, 100000) {
  enum { HOP = 7919 };
  int(*pool)[2] = allocate(count, sizeof *pool), *values = allocate(count, sizeof(int));
  MPI_Aint theirs;
  MPI_Win win;
  MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
  for (long i = 0; i < count; i++) MPI_Win_attach(win, pool[i * HOP % count], sizeof(int));
  MPI_Get_address(pool, &theirs);
  MPI_Sendrecv_replace(&theirs, 1, MPI_AINT, next, 0, next, 0, comm, MPI_STATUS_IGNORE);
  fill(values, count, 1);
  MPI_Win_lock_all(0, win);
  for (long i = 0; i < count; i++) {
    MPI_Put(&values[i], 1, MPI_INT, next, theirs + i * (long)sizeof *pool, 1, MPI_INT, win);
  }
  MPI_Win_unlock_all(win);
  MPI_Barrier(comm);
  note_peak();
  for (long i = 0; i < count; i++) {
    CHECK_EQ(pool[i][0], i + 1);
    MPI_Win_detach(win, pool[i]);
  }
  MPI_Win_free(&win);
  free(values);
  free(pool);
}

// Rank 0 puts and then accumulates `count` bytes, each in one call. Only samples are written.
static void move_into_large_window(Flavor flavor, long count) {
  enum { STRIDE = 99991 };
  const int longs = (int)(count / (long)sizeof(long));
  Window w = window_open(comm, flavor, rank == 1 ? count : 0, MPI_INFO_NULL);
  long *out = allocate(rank == 0 ? longs : 0, sizeof(long)), last = 0;
  if (rank == 0) {
    for (int i = longs - 1; i >= 0; i -= STRIDE) out[i] = i;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
    MPI_Put(out, longs, MPI_LONG, 1, 0, longs, MPI_LONG, w.win);
    MPI_Win_flush(1, w.win);
    MPI_Accumulate(out, longs, MPI_LONG, 1, 0, longs, MPI_LONG, MPI_SUM, w.win);
    MPI_Fetch_and_op(NULL, &last, MPI_LONG, 1, (longs - 1) * (long)sizeof(long), MPI_NO_OP, w.win);
    MPI_Win_unlock(1, w.win);
    CHECK_EQ(last, 2L * (longs - 1));
  }
  MPI_Barrier(comm);
  note_peak();
  for (int i = longs - 1; rank == 1 && i >= 0; i -= STRIDE) CHECK_EQ(((long*)w.base)[i], 2L * i);
  window_close(&w);
  free(out);
}

LOAD_CASE(bytes_in_allocated_window, 5L << 30) { move_into_large_window(ALLOCATE, count); }
LOAD_CASE(bytes_in_created_window, 5L << 30) { move_into_large_window(CREATE_MALLOC, count); }
