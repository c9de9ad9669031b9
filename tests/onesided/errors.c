// Misuse returns its error class, touches nothing, and leaves the window usable. MPI makes
// detection optional; Godwit promises it.
#include "window.h"

enum { N = 4 };
static const int data[N + 1] = {1, 2, 3, 4, 5};

static void check_every_call(const Window* w, int target, MPI_Aint at, int count, int want) {
  int got[N + 1] = {0};
  MPI_Request request;
  MPI_Win win = w->win;
  CHECK_CLASS(MPI_Put(data, count, MPI_INT, target, at, count, MPI_INT, win), want);
  CHECK_CLASS(MPI_Get(got, count, MPI_INT, target, at, count, MPI_INT, win), want);
  CHECK_CLASS(MPI_Accumulate(data, count, MPI_INT, target, at, count, MPI_INT, MPI_SUM, win), want);
  CHECK_CLASS(MPI_Get_accumulate(data, count, MPI_INT, got, count, MPI_INT, target, at, count,
                                 MPI_INT, MPI_SUM, win),
              want);
  CHECK_CLASS(MPI_Rput(data, count, MPI_INT, target, at, count, MPI_INT, win, &request), want);
  CHECK_CLASS(MPI_Rget(got, count, MPI_INT, target, at, count, MPI_INT, win, &request), want);
  if (count == 1) {
    CHECK_CLASS(MPI_Fetch_and_op(data, got, MPI_INT, target, at, MPI_SUM, win), want);
    CHECK_CLASS(MPI_Compare_and_swap(data, &got[1], got, MPI_INT, target, at, win), want);
  }
  CHECK_ALL(got, N + 1, 0);
}

static void check_untouched_and_usable(const Window* w) {
  MPI_Win_set_errhandler(w->win, MPI_ERRORS_ARE_FATAL);
  MPI_Barrier(comm);
  CHECK_ALL(w->base, N, 0);
  epoch_open(w, LOCK_EXCLUSIVE);
  MPI_Put(data, N, MPI_INT, next, w->first[next], N, MPI_INT, w->win);
  epoch_close(w, LOCK_EXCLUSIVE);
  CHECK_FILLED(w->base, N, 1);
}

WINDOW_CASE(error_outside_an_epoch, sizeof(int[N]), .tags = "errors,beyond_stock") {
  MPI_Win win = w->win;
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  check_every_call(w, next, w->first[next], 1, MPI_ERR_RMA_SYNC);
  CHECK_CLASS(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC);
  CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
  CHECK_CLASS(MPI_Win_flush(next, win), MPI_ERR_RMA_SYNC);
  CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
  CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
  CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
  CHECK_CLASS(MPI_Win_test(win, &(int){0}), MPI_ERR_RMA_SYNC);
  for (Sync sync = 0; sync < SYNCS; sync++) {
    epoch_open(w, sync);
    if (size > 1 && sync != FENCE && sync != LOCK_ALL) {
      check_every_call(w, rank, w->first[rank], 1, MPI_ERR_RMA_SYNC);
    }
    epoch_close(w, sync);
    check_every_call(w, next, w->first[next], 1, MPI_ERR_RMA_SYNC);
  }
  check_untouched_and_usable(w);
}

WINDOW_CASE(error_conflicting_epochs, sizeof(int[N]), .tags = "errors,beyond_stock") {
  MPI_Win win = w->win;
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  for (Sync sync = POST_START; sync < SYNCS; sync++) {
    epoch_open(w, sync);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    if (sync == POST_START) CHECK_CLASS(MPI_Win_post(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    if (sync != LOCK_ALL) CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    epoch_close(w, sync);
  }
  check_untouched_and_usable(w);
}

WINDOW_CASE(error_outside_the_window, sizeof(int[N]), .tags = "errors,beyond_stock") {
  const MPI_Aint at = w->first[next];
  MPI_Datatype forwards, backwards;
  MPI_Type_vector(2, 1, N, MPI_INT, &forwards);
  MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
  MPI_Type_commit(&forwards);
  MPI_Type_commit(&backwards);
  MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
  epoch_open(w, LOCK_SHARED);
  check_every_call(w, next, at, N + 1, MPI_ERR_RMA_RANGE);
  check_every_call(w, next, int_at(w, next, N), 1, MPI_ERR_RMA_RANGE);
  check_every_call(w, next, int_at(w, next, N) - 1, 1, MPI_ERR_RMA_RANGE);
  check_every_call(w, next, INTPTR_MAX - 1, 1, MPI_ERR_RMA_RANGE);
  CHECK_CLASS(MPI_Put(data, 2, MPI_INT, next, at, 1, forwards, w->win), MPI_ERR_RMA_RANGE);
  CHECK_CLASS(MPI_Put(data, 2, MPI_INT, next, at, 1, backwards, w->win), MPI_ERR_RMA_RANGE);
  epoch_close(w, LOCK_SHARED);
  MPI_Type_free(&forwards);
  MPI_Type_free(&backwards);
  check_untouched_and_usable(w);
}

WINDOW_CASE(error_bad_rank, sizeof(int[N]), .tags = "errors,beyond_stock") {
  MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
  CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, w->win), MPI_ERR_RANK);
  epoch_open(w, LOCK_ALL);
  check_every_call(w, size, 0, 1, MPI_ERR_RANK);
  CHECK_CLASS(MPI_Win_flush(size, w->win), MPI_ERR_RANK);
  CHECK_CLASS(MPI_Win_flush_local(-77, w->win), MPI_ERR_RANK);
  epoch_close(w, LOCK_ALL);
  check_untouched_and_usable(w);
}

WINDOW_CASE(error_in_attachment, sizeof(int[N]), .tags = "errors,beyond_stock") {
  int other[N];
  MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
  if (!is_dynamic(w->flavor)) {
    CHECK_CLASS(MPI_Win_attach(w->win, other, sizeof other), MPI_ERR_RMA_FLAVOR);
    return;
  }
  CHECK_CLASS(MPI_Win_attach(w->win, (int*)w->base + 1, sizeof(int)), MPI_ERR_RMA_ATTACH);
  CHECK(MPI_Win_detach(w->win, other) != MPI_SUCCESS, "detached what was never attached");

  // The origin has used the region, so it may have cached it.
  epoch_open(w, LOCK_SHARED);
  MPI_Get(other, N, MPI_INT, next, w->first[next], N, MPI_INT, w->win);
  epoch_close(w, LOCK_SHARED);
  CHECK_CLASS(MPI_Win_detach(w->win, w->base), MPI_SUCCESS);
  MPI_Barrier(comm);
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w->win);
  const int at_call = MPI_Put(data, N, MPI_INT, next, w->first[next], N, MPI_INT, w->win);
  const int at_unlock = MPI_Win_unlock(next, w->win);
  CHECK_CLASS(at_call != MPI_SUCCESS ? at_call : at_unlock, MPI_ERR_RMA_RANGE);
  MPI_Barrier(comm);
  CHECK_CLASS(MPI_Win_attach(w->win, w->base, sizeof other), MPI_SUCCESS);
  check_untouched_and_usable(w);
}

// One rank's failure is every rank's, or the others would wait for it.
CASE(error_allocation_too_large, .tags = "errors,beyond_stock") {
  MPI_Win win;
  void* base;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const MPI_Aint bytes = rank == size - 1 ? (MPI_Aint)1 << 55 : 8;
  // The component returns MPI_ERR_NO_MEM, and Open MPI's binding replaces it.
  CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &base, &win), MPI_ERR_WIN);
  Window w = window_open(comm, ALLOCATE, sizeof(int[N]), MPI_INFO_NULL);
  check_untouched_and_usable(&w);
  window_close(&w);
}
