// Dynamic windows: many regions, adjacent regions, and regions that come and go.
#include "window.h"

typedef void Body(MPI_Win win, Flavor memory);

static void on_each_memory(Body* body) {
  for (Flavor flavor = 0; flavor < FLAVORS; flavor++) {
    if (!is_dynamic(flavor) || !flavor_applies(comm, flavor)) continue;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
    body(win, flavor);
    MPI_Win_free(&win);
  }
}

// Also tells `previous` that this rank has attached whatever it meant to.
static MPI_Aint address_at_next(const void* mine) {
  MPI_Aint address;
  MPI_Get_address(mine, &address);
  MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous, 0, next, 0, comm, MPI_STATUS_IGNORE);
  return address;
}

static void many_regions(MPI_Win win, Flavor memory) {
  enum { REGIONS = 400, STRIDE = 2560 };  // Some share a page.
  char* pool = flavor_allocate(memory, REGIONS * STRIDE);
  int values[REGIONS];
  for (int i = 0; i < REGIONS; i++)
    MPI_Win_attach(win, pool + i * 7 % REGIONS * STRIDE, sizeof(int));
  const MPI_Aint theirs = address_at_next(pool);
  fill(values, REGIONS, 1000);
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
  for (int i = 0; i < REGIONS; i++) {
    MPI_Put(&values[i], 1, MPI_INT, next, theirs + i * STRIDE, 1, MPI_INT, win);
  }
  MPI_Win_unlock(next, win);
  MPI_Barrier(comm);
  for (int i = 0; i < REGIONS; i += 2) MPI_Win_detach(win, pool + i * STRIDE);
  MPI_Barrier(comm);

  fill_with(values, REGIONS, 0);
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
  for (int i = 1; i < REGIONS; i += 2) {
    MPI_Get(&values[i], 1, MPI_INT, next, theirs + i * STRIDE, 1, MPI_INT, win);
  }
  MPI_Win_unlock(next, win);
  MPI_Barrier(comm);
  for (int i = 0; i < REGIONS; i++) {
    CHECK_EQ(*(int*)(pool + i * STRIDE), 1000 + i);
    CHECK_EQ(values[i], i % 2 ? 1000 + i : 0);
    if (i % 2) MPI_Win_detach(win, pool + i * STRIDE);
  }
  flavor_free(memory, pool);
}

CASE(dynamic_many_regions, .tags = "beyond_stock") { on_each_memory(many_regions); }

static void adjacent_regions(MPI_Win win, Flavor memory) {
  enum { REGIONS = 3, EACH = 1500, N = REGIONS * EACH };
  static int out[N], in[N];
  int* mine = flavor_allocate(memory, sizeof out);
  for (int i = 0; i < REGIONS; i++) MPI_Win_attach(win, mine + i * EACH, sizeof(int[EACH]));
  const MPI_Aint theirs = address_at_next(mine);
  fill(out, N, 0);
  MPI_Win_lock_all(0, win);
  MPI_Put(out, N, MPI_INT, next, theirs, N, MPI_INT, win);
  MPI_Win_flush(next, win);
  fill_with(out, N, 5);
  MPI_Accumulate(out, N, MPI_INT, next, theirs, N, MPI_INT, MPI_SUM, win);
  MPI_Win_flush(next, win);
  MPI_Get(in, N, MPI_INT, next, theirs, N, MPI_INT, win);
  MPI_Win_unlock_all(win);
  MPI_Barrier(comm);
  CHECK_FILLED(in, N, 5);
  CHECK_FILLED(mine, N, 5);
  for (int i = 0; i < REGIONS; i++) MPI_Win_detach(win, mine + i * EACH);
  flavor_free(memory, mine);
}

CASE(dynamic_access_spans_regions, .tags = "beyond_stock") { on_each_memory(adjacent_regions); }

// One datatype of absolute addresses reaches regions with unattached memory between them.
static void separate_regions(MPI_Win win, Flavor memory) {
  int *first = flavor_allocate(memory, 40000), second[2] = {0}, out[4] = {1, 2, 3, 4}, in[4];
  MPI_Win_attach(win, first, 40000);
  MPI_Win_attach(win, second, sizeof second);
  MPI_Aint theirs[2];
  theirs[0] = address_at_next(first);
  theirs[1] = address_at_next(second);
  MPI_Datatype both;
  MPI_Type_create_hindexed_block(2, 2, theirs, MPI_INT, &both);
  MPI_Type_commit(&both);
  MPI_Win_lock_all(0, win);
  MPI_Put(out, 4, MPI_INT, next, 0, 1, both, win);
  MPI_Win_flush(next, win);
  MPI_Get_accumulate(out, 4, MPI_INT, in, 4, MPI_INT, next, 0, 1, both, MPI_SUM, win);
  MPI_Win_unlock_all(win);
  MPI_Barrier(comm);
  CHECK_FILLED(in, 4, 1);
  CHECK_EQ(first[1], 4);
  CHECK_EQ(second[0], 6);
  MPI_Type_free(&both);
  MPI_Win_detach(win, first);
  MPI_Win_detach(win, second);
  flavor_free(memory, first);
}

CASE(dynamic_datatype_spans_regions, .tags = "beyond_stock") { on_each_memory(separate_regions); }

// New memory tends to get the old address, where a cached key or mapping would be stale.
static void replaced_regions(MPI_Win win, Flavor memory) {
  MPI_Win_lock_all(0, win);
  for (int round = 0; round < 6; round++) {
    const int words = round % 3 == 2 ? 50 : 70000;
    const MPI_Aint bytes = words * (MPI_Aint)sizeof(int);
    int *mine = flavor_allocate(memory, bytes), seen = -1;
    mine[0] = 10 * round + rank;
    mine[words - 1] = -1;
    MPI_Win_attach(win, mine, bytes);
    MPI_Win_sync(win);
    const MPI_Aint theirs = address_at_next(mine);
    MPI_Get(&seen, 1, MPI_INT, next, theirs, 1, MPI_INT, win);
    MPI_Put(&round, 1, MPI_INT, next, theirs + bytes - (MPI_Aint)sizeof(int), 1, MPI_INT, win);
    MPI_Win_flush(next, win);
    MPI_Barrier(comm);
    MPI_Win_sync(win);
    CHECK_EQ(seen, 10 * round + next);
    CHECK_EQ(mine[words - 1], round);
    MPI_Win_detach(win, mine);
    flavor_free(memory, mine);
  }
  MPI_Win_unlock_all(win);
}

CASE(dynamic_regions_are_replaced, .tags = "representative") { on_each_memory(replaced_regions); }

// A rank changes its table of regions while another keeps using one that stays.
WINDOW_CASE(dynamic_attach_during_access, sizeof(int)) {
  enum { ROUNDS = 20, SPARE = 3 };
  static int spare[SPARE][2000];
  if (!is_dynamic(w->flavor)) return;
  MPI_Win_lock_all(0, w->win);
  for (int round = 0; round < ROUNDS; round++) {
    int seen;
    for (int i = 0; i < SPARE; i++) MPI_Win_attach(w->win, spare[i], sizeof spare[i]);
    MPI_Fetch_and_op(&(int){1}, &seen, MPI_INT, next, w->first[next], MPI_SUM, w->win);
    MPI_Win_flush(next, w->win);
    CHECK_EQ(seen, round);
    for (int i = 0; i < SPARE; i++) MPI_Win_detach(w->win, spare[i]);
  }
  MPI_Win_unlock_all(w->win);
}
