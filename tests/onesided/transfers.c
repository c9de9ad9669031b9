// Puts and gets of every size and alignment, in quantity, and with requests.
#include "window.h"

enum { LARGEST = (1 << 20) + 13, MARGIN = 64 };

static void check_untouched(const char* bytes, int count) {
  for (int i = 0; i < count; i++) CHECK(bytes[i] == 0, "a byte beside the data was written");
}

// The sizes straddle the usual limits of inline data, rings and fragments. Each has its own place.
WINDOW_CASE(sizes_and_alignments, 2 * LARGEST) {
  static const int sizes[] = {1,     2,     3,     7,     8,      9,      15,   16,   17,
                              31,    33,    63,    64,    65,     127,    129,  255,  257,
                              511,   513,   1023,  1025,  2049,   4095,   4096, 4097, 8193,
                              12289, 32769, 65535, 65537, 262145, LARGEST};
  enum { SIZES = sizeof sizes / sizeof *sizes };
  char *out = allocate(2, LARGEST), *in = allocate(2, LARGEST), *mine = w->base;
  int at[SIZES];
  for (int i = 0; i < SIZES; i++) at[i] = MARGIN + (i ? at[i - 1] + sizes[i - 1] + i % 5 : 1);

  epoch_open(w, LOCK_SHARED);
  for (int i = 0; i < SIZES; i++) {
    char* from = out + at[i] + i % 3;
    fill_bytes(from, sizes[i], rank + i);
    MPI_Put(from, sizes[i], MPI_BYTE, next, w->first[next] + at[i], sizes[i], MPI_BYTE, w->win);
  }
  MPI_Win_flush(next, w->win);
  for (int i = 0; i < SIZES; i++) {
    MPI_Get(in + at[i] + 3, sizes[i], MPI_BYTE, next, w->first[next] + at[i], sizes[i], MPI_BYTE,
            w->win);
  }
  epoch_close(w, LOCK_SHARED);
  for (int i = 0; i < SIZES; i++) {
    set_step("%d bytes", sizes[i]);
    CHECK_BYTES(mine + at[i], sizes[i], previous + i);
    CHECK_BYTES(in + at[i] + 3, sizes[i], rank + i);
    check_untouched(mine + at[i] + sizes[i], MARGIN);
    check_untouched(in + at[i] + 3 + sizes[i], MARGIN);
  }
  free(out);
  free(in);
}

enum { MANY = 1000 };

WINDOW_CASE(many_small_to_every_rank, MANY * sizeof(int)) {
  int out[MANY], in[MANY];
  const int each = MANY / size;
  fill(out, MANY, 1);
  MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
  for (int i = rank * each; i < (rank + 1) * each; i++) {
    for (int target = 0; target < size; target++) {
      MPI_Put(&out[i], 1, MPI_INT, target, int_at(w, target, i), 1, MPI_INT, w->win);
    }
  }
  MPI_Win_fence(0, w->win);
  CHECK_FILLED(w->base, size * each, 1);
  for (int i = 0; i < size * each; i++) {
    MPI_Get(&in[i], 1, MPI_INT, i % size, int_at(w, i % size, i), 1, MPI_INT, w->win);
  }
  MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
  CHECK_FILLED(in, size * each, 1);
}

WINDOW_CASE(requests_by_the_thousand, MANY * sizeof(int), .tags = "requests") {
  int out[MANY], in[MANY] = {0};
  MPI_Request requests[MANY];
  fill(out, MANY, 5000 * rank + 1);
  MPI_Win_lock_all(0, w->win);
  for (int i = 0; i < MANY; i++) {
    MPI_Rput(&out[i], 1, MPI_INT, next, int_at(w, next, i), 1, MPI_INT, w->win, &requests[i]);
  }
  MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
  MPI_Win_flush(next, w->win);
  for (int i = 0; i < MANY; i++) {
    MPI_Rget(&in[i], 1, MPI_INT, next, int_at(w, next, i), 1, MPI_INT, w->win, &requests[i]);
  }
  MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
  CHECK_FILLED(in, MANY, out[0]);
  MPI_Win_unlock_all(w->win);
}

enum { MOST = 100000 };
static int buffer[MOST];

WINDOW_CASE(request_releases_its_buffer, sizeof buffer, .tags = "requests") {
  const MPI_Aint at = w->first[next];
  MPI_Win_lock_all(0, w->win);
  for (int count = 1; count <= MOST; count *= 10) {
    MPI_Request request;
    fill(buffer, count, count);
    MPI_Rput(buffer, count, MPI_INT, next, at, count, MPI_INT, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    fill_with(buffer, count, 7);
    MPI_Win_flush(next, w->win);

    MPI_Raccumulate(buffer, count, MPI_INT, next, at, count, MPI_INT, MPI_SUM, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    fill_with(buffer, count, -1);
    MPI_Win_flush(next, w->win);

    MPI_Rget(buffer, count, MPI_INT, next, at, count, MPI_INT, w->win, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK_FILLED(buffer, count, count + 7);
  }
  MPI_Win_unlock_all(w->win);
}

WINDOW_CASE(request_outlives_its_epoch, 2 * sizeof(int), .tags = "requests") {
  int got = -1;
  MPI_Request requests[3];
  ((int*)w->base)[1] = 40 + rank;
  epoch_open(w, LOCK_SHARED);
  MPI_Rput(&rank, 1, MPI_INT, next, int_at(w, next, 0), 1, MPI_INT, w->win, &requests[0]);
  MPI_Rget(&got, 1, MPI_INT, next, int_at(w, next, 1), 1, MPI_INT, w->win, &requests[1]);
  MPI_Rget(NULL, 0, MPI_INT, next, int_at(w, next, 0), 0, MPI_INT, w->win, &requests[2]);
  epoch_close(w, LOCK_SHARED);
  CHECK_EQ(got, 40 + next);
  CHECK_EQ(*(int*)w->base, previous);
  MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < 3; i++) CHECK(requests[i] == MPI_REQUEST_NULL, "request %d is left", i);
}

static void flush_locally(const Window* w, bool all) {
  if (all) {
    MPI_Win_flush_local_all(w->win);
  } else {
    MPI_Win_flush_local(next, w->win);
  }
}

WINDOW_CASE(flush_local_releases_buffers, sizeof buffer, .tags = "representative") {
  const MPI_Aint at = w->first[next];
  MPI_Win_lock_all(0, w->win);
  for (int count = 2, round = 0; count <= MOST; count *= 30, round++) {
    fill(buffer, count, count);
    MPI_Put(buffer, count, MPI_INT, next, at, count, MPI_INT, w->win);
    flush_locally(w, round % 2);
    fill_with(buffer, count, 7);
    MPI_Win_flush_all(w->win);
    MPI_Accumulate(buffer, count, MPI_INT, next, at, count, MPI_INT, MPI_SUM, w->win);
    flush_locally(w, round % 2 == 0);
    fill_with(buffer, count, -1);
    MPI_Win_flush(next, w->win);
    MPI_Get(buffer, count, MPI_INT, next, at, count, MPI_INT, w->win);
    flush_locally(w, round % 2);
    CHECK_FILLED(buffer, count, count + 7);
  }
  MPI_Win_unlock_all(w->win);
}

// A cached registration or mapping must not outlive the memory that it was made for.
WINDOW_CASE(origin_memory_comes_and_goes, sizeof buffer) {
  MPI_Win_lock_all(0, w->win);
  for (int round = 0; round < 4; round++) {
    const Flavor kind = round < 2 ? CREATE_MALLOC : CREATE;
    int *out = flavor_allocate(kind, sizeof buffer), *in = flavor_allocate(kind, sizeof buffer);
    fill(out, MOST, round);
    MPI_Put(out, MOST, MPI_INT, next, w->first[next], MOST, MPI_INT, w->win);
    MPI_Win_flush(next, w->win);
    MPI_Get(in, MOST, MPI_INT, next, w->first[next], MOST, MPI_INT, w->win);
    MPI_Win_flush(next, w->win);
    CHECK_FILLED(in, MOST, round);
    flavor_free(kind, in);
    flavor_free(kind, out);
  }
  MPI_Win_unlock_all(w->win);
}
