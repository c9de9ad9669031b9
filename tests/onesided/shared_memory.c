// Loads and stores to other ranks' memory, and MPI_Alloc_mem memory that behaves like the heap.
#include <sys/wait.h>
#include <unistd.h>

#include "window.h"

static int ints_of(int member) { return member % 2 ? 3 * member : 0; }

static void check_shared_layout(MPI_Comm node, MPI_Info info) {
  int me, members, unit, *mine, *first, *segment;
  MPI_Win win;
  MPI_Aint bytes;
  MPI_Comm_rank(node, &me);
  MPI_Comm_size(node, &members);
  MPI_Win_allocate_shared(ints_of(me) * (MPI_Aint)sizeof(int), sizeof(int), info, node, &mine,
                          &win);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
  fill(mine, ints_of(me), 100 * me);
  MPI_Win_sync(win);
  MPI_Barrier(node);
  MPI_Win_sync(win);

  MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
  CHECK_EQ(bytes, members > 1 ? ints_of(1) * sizeof(int) : 0);
  for (int member = 0, offset = 0; member < members; offset += ints_of(member++)) {
    MPI_Win_shared_query(win, member, &bytes, &unit, &segment);
    CHECK_EQ(bytes, ints_of(member) * sizeof(int));
    if (bytes == 0 && info != MPI_INFO_NULL) CHECK(!segment, "an empty segment has an address");
    if (bytes == 0) continue;
    CHECK_EQ(unit, sizeof(int));
    if (info == MPI_INFO_NULL) CHECK_EQ(segment - first, offset);
    CHECK_FILLED(segment, ints_of(member), 100 * member);
  }
  MPI_Win_unlock_all(win);
  MPI_Win_free(&win);
}

CASE(shared_window_layout, .tags = "representative,beyond_stock") {
  MPI_Comm node;
  MPI_Info apart;
  MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Info_create(&apart);
  MPI_Info_set(apart, "alloc_shared_noncontig", "true");
  check_shared_layout(node, MPI_INFO_NULL);
  check_shared_layout(node, apart);
  MPI_Info_free(&apart);
  MPI_Comm_free(&node);
}

enum { WORDS = 1 << 16 };

// Any flavour may answer "size zero". With --mapped, those whose memory is shareable may not.
WINDOW_CASE(shared_query_of_other_flavors, sizeof(int[WORDS]), .tags = "beyond_stock") {
  if (is_dynamic(w->flavor)) return;
  MPI_Aint bytes;
  int unit, *theirs;
  MPI_Win_shared_query(w->win, next, &bytes, &unit, &theirs);
  const bool promised = w->flavor == SHARED || (option("mapped") && w->flavor != CREATE_MALLOC);
  if (promised || bytes != 0) CHECK_EQ(bytes, sizeof(int[WORDS]));
  fill(w->base, WORDS, rank);
  MPI_Win_lock_all(0, w->win);
  window_settle(w);
  if (bytes != 0) CHECK_FILLED(theirs, WORDS, next);
  MPI_Win_unlock_all(w->win);
}

CASE(allocations_are_aligned_and_apart) {
  enum { BLOCKS = 12 };
  MPI_Info info;
  char* blocks[BLOCKS];
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_minimum_memory_alignment", "8192");
  for (int i = 0; i < BLOCKS; i++) {
    MPI_Alloc_mem((3 << i) + 1, i % 2 ? info : MPI_INFO_NULL, &blocks[i]);
    CHECK_EQ((uintptr_t)blocks[i] % (i % 2 ? 8192 : 8), 0);
    fill_bytes(blocks[i], (3 << i) + 1, i);
  }
  for (int i = 0; i < BLOCKS; i++) {
    CHECK_BYTES(blocks[i], (3 << i) + 1, i);
    MPI_Free_mem(blocks[i]);
  }
  MPI_Info_free(&info);
}

CASE(allocated_window_is_aligned, .tags = "beyond_stock") {
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_minimum_memory_alignment", "8192");
  Window w = window_open(comm, ALLOCATE, 24 + rank, info);
  CHECK_EQ((uintptr_t)w.base % 8192, 0);
  window_close(&w);
  MPI_Info_free(&info);
}

// The child sees the memory as it was at the fork, and neither side sees the other's stores.
WINDOW_CASE(forked_child_has_its_own_copy, sizeof(int[WORDS]), .tags = "fork", .ranks = 2) {
  if (w->flavor != CREATE && w->flavor != DYNAMIC) return;
  int *mine = w->base, status, parent_has_stored[2], seen = -1;
  fill(mine, WORDS, 7);
  CHECK_EQ(pipe(parent_has_stored), 0);
  const pid_t child = fork();
  CHECK(child >= 0, "cannot fork");
  if (child == 0) {
    const bool woken = read(parent_has_stored[0], &status, 1) == 1;
    const bool unchanged = mine[0] == 7 && mine[WORDS - 1] == 7 + WORDS - 1;
    fill_with(mine, WORDS, -1);
    _exit(woken && unchanged ? 0 : 1);
  }
  fill(mine, WORDS, 8 + rank);
  CHECK_EQ(write(parent_has_stored[1], "", 1), 1);
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK(status == 0, "the child did not see the memory as it was at the fork");
  CHECK_FILLED(mine, WORDS, 8 + rank);
  close(parent_has_stored[0]);
  close(parent_has_stored[1]);

  epoch_open(w, LOCK_SHARED);
  MPI_Get(&seen, 1, MPI_INT, next, int_at(w, next, 0), 1, MPI_INT, w->win);
  MPI_Put(&rank, 1, MPI_INT, next, int_at(w, next, 1), 1, MPI_INT, w->win);
  epoch_close(w, LOCK_SHARED);
  CHECK_EQ(seen, 8 + next);
  CHECK_EQ(mine[1], previous);
}

CASE(forked_child_frees_its_own_copy, .tags = "fork") {
  int *mine = flavor_allocate(CREATE, sizeof(int[4 * WORDS])), status;
  fill(mine, 4 * WORDS, 3);
  const pid_t child = fork();
  CHECK(child >= 0, "cannot fork");
  if (child == 0) {
    MPI_Free_mem(mine);
    fill_with(flavor_allocate(CREATE, sizeof(int[4 * WORDS])), 4 * WORDS, -1);
    _exit(0);
  }
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK_EQ(status, 0);
  CHECK_FILLED(mine, 4 * WORDS, 3);
  MPI_Free_mem(mine);
}
