// Atomic increments of a counter: by one rank alone, or by every rank, its owner included.
#include <stdint.h>

#include "window.h"

enum { ALONE, CONTENDED };

static Window window;
static int64_t fetched_sum;

static int owner(const Case* self) { return self->variant == ALONE ? job.partner : job.size - 1; }
static bool increments(const Case* self) { return job.first || self->variant == CONTENDED; }

static void open_counter(const Case* self) { window = open_locked_window(self->memory, 4096); }

static void reset_counter(const Case* self) {
  (void)self;
  *(int64_t*)window.local = job.batch;
  fetched_sum = 0;
  MPI_Win_sync(window.handle);
}

static void run_fetch_and_op(const Case* self, long rounds) {
  if (!increments(self)) return;
  const int target = owner(self);
  const MPI_Aint where = word_at(&window, target, 0);
  const int64_t one = 1;
  for (long round = 0; round < rounds; ++round) {
    int64_t old;
    MPI_Fetch_and_op(&one, &old, MPI_INT64_T, target, where, MPI_SUM, window.handle);
    MPI_Win_flush(target, window.handle);
    fetched_sum += old;
  }
}

static void run_compare_and_swap(const Case* self, long rounds) {
  if (!increments(self)) return;
  const int target = owner(self);
  const MPI_Aint where = word_at(&window, target, 0);
  int64_t expected = job.batch;
  for (long done = 0; done < rounds;) {
    const int64_t next = expected + 1;
    int64_t old;
    MPI_Compare_and_swap(&next, &expected, &old, MPI_INT64_T, target, where, window.handle);
    MPI_Win_flush(target, window.handle);
    if (old == expected) {
      fetched_sum += old;
      ++done;
    }
    expected = old == expected ? next : old;
  }
}

// No increment is lost, and each value is handed out once.
static bool verify_counter(const Case* self, long rounds) {
  const int64_t counters = self->variant == ALONE ? job.size / 2 : 1;
  const int64_t each = self->variant == ALONE ? rounds : rounds * job.size;
  const bool owns = self->variant == ALONE ? !job.first : job.rank == owner(self);
  MPI_Allreduce(MPI_IN_PLACE, &fetched_sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  MPI_Win_sync(window.handle);
  return *(int64_t*)window.local == job.batch + (owns ? each : 0) &&
         fetched_sum == counters * (each * job.batch + each * (each - 1) / 2);
}

static void close_counter(const Case* self) {
  (void)self;
  close_locked_window(&window);
}

void add_atomic_cases(int memory) {
  static const Kernel fetch = {open_counter, reset_counter, run_fetch_and_op, verify_counter,
                               close_counter};
  static const Kernel swap = {open_counter, reset_counter, run_compare_and_swap, verify_counter,
                              close_counter};
  for (int variant = ALONE; variant <= CONTENDED; ++variant) {
    const char* detail = variant == ALONE ? "alone" : "contended";
    add_window_case((Case){.kernel = &fetch, .steps = 1, .variant = variant, .memory = memory},
                    "fetch_and_op", detail);
    add_window_case((Case){.kernel = &swap, .steps = 1, .variant = variant, .memory = memory},
                    "compare_and_swap", detail);
  }
}
