// When something runs short, only an allocation may fail, and what was granted is usable.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "window.h"

static void use_both_ends(const Window* w, MPI_Aint bytes) {
  const long last = bytes / (long)sizeof(int) - 1;
  const int value = 1 + rank;
  epoch_open(w, LOCK_SHARED);
  MPI_Put(&value, 1, MPI_INT, next, int_at(w, next, 0), 1, MPI_INT, w->win);
  MPI_Accumulate(&value, 1, MPI_INT, next, int_at(w, next, last), 1, MPI_INT, MPI_SUM, w->win);
  epoch_close(w, LOCK_SHARED);
  CHECK_EQ(((int*)w->base)[0], 1 + previous);
  CHECK_EQ(((int*)w->base)[last], 1 + previous);
}

enum { SMALL = 100000, LARGE = 80 << 20 };

// Each is larger than a container's /dev/shm, and every page is touched.
CASE(large_windows) {
  static const Flavor flavors[] = {ALLOCATE, CREATE};
  for (int i = 0; i < 2; i++) {
    Window w = window_open(comm, flavors[i], LARGE, MPI_INFO_NULL);
    use_both_ends(&w, LARGE);
    window_close(&w);
  }
}

// Open MPI reports every failure of MPI_Win_allocate as MPI_ERR_WIN.
CASE(allocation_beyond_any_memory) {
  const MPI_Aint bytes = (MPI_Aint)1 << 44;
  void* base;
  MPI_Win win;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &base, &win), MPI_ERR_WIN);
  CHECK_CLASS(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, &base, &win), MPI_ERR_NO_MEM);
  CHECK_CLASS(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM);
  Window w = window_open(comm, ALLOCATE, SMALL, MPI_INFO_NULL);
  use_both_ends(&w, SMALL);
  window_close(&w);
}

// One rank can open no file at all, once the job is under way.
CASE(no_descriptor_is_left) {
  struct rlimit limit;
  CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  const int lowest_free = open("/dev/null", O_RDONLY);
  close(lowest_free);
  if (rank == 0) setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, limit.rlim_max});
  for (Flavor flavor = CREATE; flavor < FLAVORS; flavor++) {
    set_variant("flavour %d", flavor);
    Window w = window_open(comm, flavor, SMALL, MPI_INFO_NULL);
    use_both_ends(&w, SMALL);
    window_close(&w);
  }
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

// The command inherits none of Godwit's shared memory, and the window is none the worse.
WINDOW_CASE(rank_runs_a_command, SMALL) {
  // NOLINTNEXTLINE(bugprone-command-processor): a shell is the point.
  CHECK_EQ(system("! ls -l /proc/self/fd/ | grep godwit | grep memfd"), 0);
  use_both_ends(w, SMALL);
}
