// Making windows: their sizes, units, attributes, communicators and number.
#include <sys/mman.h>

#include "window.h"

static void check_attributes(const Window* w, MPI_Aint bytes) {
  static const int flavors[FLAVORS] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED,
                                       MPI_WIN_FLAVOR_CREATE,   MPI_WIN_FLAVOR_DYNAMIC,
                                       MPI_WIN_FLAVOR_CREATE,   MPI_WIN_FLAVOR_DYNAMIC};
  int found, *flavor, *model, *unit;
  MPI_Aint* length;
  void* base;
  MPI_Win_get_attr(w->win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
  MPI_Win_get_attr(w->win, MPI_WIN_MODEL, &model, &found);
  MPI_Win_get_attr(w->win, MPI_WIN_DISP_UNIT, &unit, &found);
  MPI_Win_get_attr(w->win, MPI_WIN_SIZE, &length, &found);
  MPI_Win_get_attr(w->win, MPI_WIN_BASE, &base, &found);
  CHECK_EQ(*flavor, flavors[w->flavor]);
  CHECK_EQ(*model, MPI_WIN_UNIFIED);
  CHECK_EQ(*unit, 1);
  CHECK_EQ(*length, is_dynamic(w->flavor) ? 0 : bytes);
  CHECK(base == (is_dynamic(w->flavor) ? MPI_BOTTOM : w->base), "the base is wrong");
}

WINDOW_CASE(attributes, 48) { check_attributes(w, 48); }

static void pass_rank_along(const Window* w) {
  int me, members;
  MPI_Comm_rank(w->members, &me);
  MPI_Comm_size(w->members, &members);
  const int target = (me + 1) % members, five = 5;
  int old = -1;
  MPI_Win_fence(0, w->win);
  MPI_Put(&me, 1, MPI_INT, target, w->first[target], 1, MPI_INT, w->win);
  MPI_Win_fence(0, w->win);
  MPI_Fetch_and_op(&five, &old, MPI_INT, target, w->first[target], MPI_SUM, w->win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
  CHECK_EQ(old, me);
  CHECK_EQ(*(int*)w->base, (me + members - 1) % members + 5);
}

static void use_each_flavor(MPI_Comm members, MPI_Info info) {
  for (Flavor flavor = 0; flavor < FLAVORS; flavor++) {
    if (!flavor_applies(members, flavor)) continue;
    Window w = window_open(members, flavor, sizeof(int), info);
    pass_rank_along(&w);
    window_close(&w);
  }
}

CASE(window_on_comm_self) { use_each_flavor(MPI_COMM_SELF, MPI_INFO_NULL); }

CASE(window_on_reordered_ranks) {
  MPI_Comm some;
  MPI_Comm_split(comm, rank == 1, -rank, &some);
  use_each_flavor(some, MPI_INFO_NULL);
  MPI_Comm_free(&some);
}

CASE(window_from_a_session, .tags = "sessions") {
  MPI_Session session;
  MPI_Comm members = session_comm(&session);
  use_each_flavor(members, MPI_INFO_NULL);
  MPI_Comm_free(&members);
  MPI_Session_finalize(&session);
}

CASE(window_outlives_its_communicator) {
  MPI_Comm copy;
  MPI_Comm_dup(comm, &copy);
  Window w = window_open(copy, CREATE_MALLOC, sizeof(int), MPI_INFO_NULL);
  MPI_Comm_free(&copy);
  w.members = comm;
  pass_rank_along(&w);
  window_close(&w);
}

CASE(info_keys, .tags = "beyond_stock") {
  static const char* const hints[][2] = {
      {"no_locks", "true"},  {"accumulate_ordering", "none"}, {"accumulate_ops", "same_op"},
      {"same_size", "true"}, {"same_disp_unit", "true"},      {"alloc_shared_noncontig", "true"},
      {"unheard_of", "1"}};
  MPI_Info info, in_use;
  MPI_Info_create(&info);
  for (size_t i = 0; i < sizeof hints / sizeof *hints; i++) {
    MPI_Info_set(info, hints[i][0], hints[i][1]);
  }
  use_each_flavor(comm, info);

  char value[16];
  int found;
  Window w = window_open(comm, ALLOCATE, sizeof(int), info);
  MPI_Win_get_info(w.win, &in_use);
  MPI_Info_get_string(in_use, "accumulate_ordering", &(int){sizeof value}, value, &found);
  CHECK(found && strcmp(value, "none") == 0, "the window does not report its ordering hint");
  MPI_Info_set(info, "no_locks", "false");
  MPI_Win_set_info(w.win, info);
  pass_rank_along(&w);
  window_close(&w);
  MPI_Info_free(&in_use);
  MPI_Info_free(&info);
}

// A displacement counts in the target's unit. The created window is on the stack.
CASE(displacement_units_differ) {
  enum { WORDS = 3 * 4 };
  for (int allocated = 0; allocated < 2; allocated++) {
    int stack[WORDS], *base = stack;
    const int step = 1 + rank % 3, unit = step * (int)sizeof(int);
    MPI_Win win;
    if (allocated) {
      MPI_Win_allocate(4 * unit, unit, MPI_INFO_NULL, comm, &base, &win);
    } else {
      MPI_Win_create(base, 4 * unit, unit, MPI_INFO_NULL, comm, &win);
    }
    fill_with(base, 4 * step, -1);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, next, 3, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < 4 * step; i++) CHECK_EQ(base[i], i == 3 * step ? previous : -1);
    MPI_Win_free(&win);
  }
}

// Only the owner exposes memory; with MPI_PROC_NULL as the owner, nobody does.
static void use_empty_window(Flavor flavor, int owner) {
  static int exposed[MAX_RANKS];
  int *base = rank == owner ? exposed : NULL, value = rank + 10, untouched = -1;
  const MPI_Aint bytes = rank == owner ? sizeof exposed : 0;
  MPI_Win win;
  if (flavor == CREATE) {
    MPI_Win_create(base, bytes, sizeof(int), MPI_INFO_NULL, comm, &win);
  } else {
    MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, &base, &win);
  }
  MPI_Win_fence(0, win);
  MPI_Put(&value, 1, MPI_INT, owner, rank, 1, MPI_INT, win);
  MPI_Get(&untouched, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win);
  for (int target = 0; target < size; target++) {
    MPI_Put(NULL, 0, MPI_INT, target, 0, 0, MPI_INT, win);
    MPI_Get(NULL, 0, MPI_INT, target, 0, 0, MPI_INT, win);
    MPI_Accumulate(NULL, 0, MPI_INT, target, 0, 0, MPI_INT, MPI_SUM, win);
  }
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  CHECK_EQ(untouched, -1);
  if (rank == owner) CHECK_FILLED(base, size, 10);
  MPI_Win_free(&win);
}

CASE(empty_windows_and_transfers, .tags = "beyond_stock") {
  use_empty_window(ALLOCATE, size - 1);
  use_empty_window(ALLOCATE, MPI_PROC_NULL);
  use_empty_window(CREATE, size - 1);
  use_empty_window(CREATE, MPI_PROC_NULL);
}

// Ranks differ in their kind of memory, and two windows expose overlapping parts of it.
CASE(overlapping_windows_on_mixed_memory) {
  enum { WORDS = 5000, SHIFT = 1237 };
  const Flavor kind = rank % 2 ? CREATE : CREATE_MALLOC;
  int *memory = flavor_allocate(kind, sizeof(int[WORDS])), seen = -1;
  MPI_Win whole, part;
  MPI_Win_create(memory, sizeof(int[WORDS]), sizeof(int), MPI_INFO_NULL, comm, &whole);
  MPI_Win_create(memory + SHIFT, sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &part);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, part);
  MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, part);
  MPI_Win_unlock(next, part);
  MPI_Win_free(&part);
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, whole);
  MPI_Get(&seen, 1, MPI_INT, next, SHIFT, 1, MPI_INT, whole);
  MPI_Win_unlock(next, whole);
  MPI_Win_free(&whole);
  CHECK_EQ(seen, rank);
  CHECK_EQ(memory[SHIFT], previous);
  flavor_free(kind, memory);
}

// Windows are freed out of order and made again, so their state is reused while others live.
CASE(many_live_windows) {
  enum { WINDOWS = 24 };
  static const Flavor flavors[] = {ALLOCATE, CREATE, DYNAMIC_MALLOC, CREATE_MALLOC, DYNAMIC};
  static Window all[WINDOWS];
  for (int i = 0; i < WINDOWS + WINDOWS / 3; i++) {
    Window* w = &all[i < WINDOWS ? i : (i - WINDOWS) * 3];
    if (i >= WINDOWS) {
      MPI_Win_unlock_all(w->win);
      window_close(w);
    }
    *w = window_open(comm, flavors[i % 5], 4 + 1000 * i, MPI_INFO_NULL);
    MPI_Win_lock_all(0, w->win);
  }
  int values[WINDOWS];
  fill(values, WINDOWS, 1);
  for (int i = 0; i < WINDOWS; i++) {
    MPI_Accumulate(&values[i], 1, MPI_INT, next, all[i].first[next], 1, MPI_INT, MPI_SUM,
                   all[i].win);
  }
  for (int i = 0; i < WINDOWS; i++) MPI_Win_unlock_all(all[i].win);
  MPI_Barrier(comm);
  for (int i = 0; i < WINDOWS; i++) {
    CHECK_EQ(*(int*)all[i].base, values[i]);
    window_close(&all[i]);
  }
}

// MPI forbids this, but programs do it, and nothing reaches the memory any more.
CASE(memory_goes_before_its_window, .tags = "beyond_stock") {
  enum { BYTES = 1 << 20 };
  for (int dynamic = 0; dynamic < 2; dynamic++) {
    int* memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Aint own = 0, where;
    MPI_Win win;
    if (dynamic) {
      MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
      MPI_Win_attach(win, memory, BYTES);
      MPI_Get_address(memory, &own);
    } else {
      MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, comm, &win);
    }
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &where, 1, MPI_AINT, next, 0, comm,
                 MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, next, where, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_EQ(*memory, previous);
    munmap(memory, BYTES);
    MPI_Win_free(&win);
  }
}

// Only one side has operations that were never acknowledged, and the other finalizes at once.
CASE(window_left_to_finalize, .tags = "on_request", .ranks = 2) {
  Window w = window_open(comm, ALLOCATE, sizeof(int), MPI_INFO_NULL);
  const int value = 42;
  MPI_Win_fence(0, w.win);
  if (rank == 0) MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, w.win);
  MPI_Win_fence(0, w.win);
  if (rank == 1) CHECK_EQ(*(int*)w.base, value);
}
