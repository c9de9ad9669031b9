// What each operation costs after first contact, by the verbs emulator's count.
#include "verbs_emulator.h"
#include "window.h"

enum { WORDS = 512, MANY = 32 };

static long words[WORDS];
static MPI_Datatype column;

typedef void (*Action)(MPI_Win win, int target, MPI_Aint at);

static void put(MPI_Win win, int target, MPI_Aint at) {
  MPI_Put(words, 1, MPI_LONG, target, at, 1, MPI_LONG, win);
}
static void get(MPI_Win win, int target, MPI_Aint at) {
  MPI_Get(words, 1, MPI_LONG, target, at, 1, MPI_LONG, win);
}
static void accumulate(MPI_Win win, int target, MPI_Aint at) {
  MPI_Accumulate(words, MANY, MPI_LONG, target, at, MANY, MPI_LONG, MPI_SUM, win);
}
static void accumulate_column(MPI_Win win, int target, MPI_Aint at) {
  MPI_Accumulate(words, MANY, MPI_LONG, target, at, 1, column, MPI_SUM, win);
}
static void get_column(MPI_Win win, int target, MPI_Aint at) {
  MPI_Get(words, MANY, MPI_LONG, target, at, 1, column, win);
}
static void fetch_and_add(MPI_Win win, int target, MPI_Aint at) {
  MPI_Fetch_and_op(&words[0], &words[1], MPI_LONG, target, at, MPI_SUM, win);
}
static void compare_and_swap(MPI_Win win, int target, MPI_Aint at) {
  MPI_Compare_and_swap(&words[0], &words[1], &words[2], MPI_LONG, target, at, win);
}
static void many_puts(MPI_Win win, int target, MPI_Aint at) {
  for (MPI_Aint i = 0; i < MANY; ++i) put(win, target, at + 16 * i);
}
static void many_accumulates(MPI_Win win, int target, MPI_Aint at) {
  for (MPI_Aint i = 0; i < MANY; ++i)
    MPI_Accumulate(words, 1, MPI_LONG, target, at + 16 * i, 1, MPI_LONG, MPI_SUM, win);
}

/// Does it once for first contact, and counts the second time.
static struct verbs_emulator_traffic cost_of(const char* name, Action action, const Window* w) {
  struct verbs_emulator_counters counted;
  set_step("%s", name);
  for (int time = 0; time < 2; ++time) {
    CHECK(verbs_emulator_start_counting(), "this needs the verbs emulator");
    action(w->win, size - 1, w->first[size - 1]);
    MPI_Win_flush(size - 1, w->win);
    verbs_emulator_read(&counted);
  }
  return counted.traffic;
}

/// The other ranks wait without sending anything, so that only rank 0's traffic is counted.
static void wait_for_first_rank(void) { MPI_Bcast(words, 1, MPI_LONG, 0, comm); }

WINDOW_CASE(one_round_trip_to_a_target_in_mpi, sizeof words, .tags = "round_trips") {
  MPI_Type_vector(MANY, 1, 4, MPI_LONG, &column);
  MPI_Type_commit(&column);
  if (rank == 0) {
    MPI_Win_lock_all(0, w->win);
    CHECK_EQ(cost_of("put", put, w).round_trips, 1);
    CHECK_EQ(cost_of("get", get, w).round_trips, 1);
    CHECK_EQ(cost_of("accumulate", accumulate, w).round_trips, 1);
    CHECK_EQ(cost_of("strided accumulate", accumulate_column, w).round_trips, 1);
    CHECK_EQ(cost_of("strided get", get_column, w).round_trips, 1);
    CHECK_EQ(cost_of("fetch and add", fetch_and_add, w).round_trips, 1);
    CHECK_EQ(cost_of("compare and swap", compare_and_swap, w).round_trips, 1);
    const struct verbs_emulator_traffic accumulates = cost_of("accumulates", many_accumulates, w);
    CHECK_EQ(accumulates.round_trips, 1);
    CHECK_EQ(accumulates.work_requests, 1);
    const struct verbs_emulator_traffic puts = cost_of("puts", many_puts, w);
    CHECK_EQ(puts.round_trips, 1);
    CHECK(puts.doorbells <= MANY / 8, "%d puts rang %d doorbells", MANY, (int)puts.doorbells);
    MPI_Win_unlock_all(w->win);
  }
  wait_for_first_rank();
  MPI_Type_free(&column);
}

// No message is sent, so the target's presence cannot matter.
CASE(one_round_trip_for_an_atomic_without_the_target, .tags = "round_trips") {
  MPI_Info hint;
  MPI_Info_create(&hint);
  MPI_Info_set(hint, "acc_single_intrinsic", "true");
  for (int hinted = 0; hinted < 2; ++hinted) {
    Window w = window_open(comm, ALLOCATE, hinted ? sizeof words : sizeof(long),
                           hinted ? hint : MPI_INFO_NULL);
    if (rank == 0) {
      MPI_Win_lock_all(0, w.win);
      const struct verbs_emulator_traffic add = cost_of("fetch and add", fetch_and_add, &w);
      const struct verbs_emulator_traffic swap = cost_of("compare and swap", compare_and_swap, &w);
      CHECK(add.round_trips == 1 && add.work_requests == 1 && add.fetch_adds == 1,
            "fetch and add took more than one atomic");
      CHECK(swap.round_trips == 1 && swap.work_requests == 1 && swap.compare_swaps == 1,
            "compare and swap took more than one atomic");
      MPI_Win_unlock_all(w.win);
    }
    wait_for_first_rank();
    window_close(&w);
  }
  MPI_Info_free(&hint);
}

CASE(one_round_trip_for_a_free_lock, .tags = "round_trips") {
  Window w = window_open(comm, ALLOCATE, sizeof words, MPI_INFO_NULL);
  for (int time = 0; time < 3 && rank == 0; ++time) {
    struct verbs_emulator_counters counted;
    verbs_emulator_start_counting();
    MPI_Win_lock(time == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, size - 1, 0, w.win);
    MPI_Win_unlock(size - 1, w.win);
    verbs_emulator_read(&counted);
    if (time > 0) CHECK_EQ(counted.traffic.round_trips, 2);
  }
  wait_for_first_rank();
  window_close(&w);
}
