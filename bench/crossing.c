// Times a cache line between the two ranks' cores, without the MPI library that is being measured.
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "measure.h"

enum { BURSTS = 5, ROUND_TRIPS = 32, SPINS_BEFORE_YIELD = 100000 };

// Each rank writes one line and watches the other's, as the two directions of a channel do.
typedef struct {
  _Alignas(256) atomic_ulong count;
} Line;

static Line* lines;
static unsigned long trips;

static Line* map_lines(const char* name, int flags) {
  const int file = shm_open(name, O_RDWR | flags, 0600);
  if (file < 0) return NULL;
  void* memory = MAP_FAILED;
  if (posix_fallocate(file, 0, 2 * sizeof(Line)) == 0) {
    memory = mmap(NULL, 2 * sizeof(Line), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  close(file);
  return memory == MAP_FAILED ? NULL : memory;
}

void prepare_crossing(void) {
  if (job.size != 2) return;
  char name[64];
  snprintf(name, sizeof name, "/godwit-bench-%d-%.9f", getpid(), now());
  if (job.first) lines = map_lines(name, O_CREAT | O_EXCL);
  MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (!job.first) lines = map_lines(name, 0);
  int shared = lines != NULL;
  MPI_Allreduce(MPI_IN_PLACE, &shared, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (job.first) shm_unlink(name);
  if (!shared) lines = NULL;
}

static void await_partner(void) {
  const atomic_ulong* count = &lines[job.partner].count;
  for (long spins = 1; atomic_load_explicit(count, memory_order_acquire) < trips; ++spins) {
    if (spins % SPINS_BEFORE_YIELD != 0) continue;
    // The partner may still need this rank's library to finish the last collective.
    int ignored;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &ignored, MPI_STATUS_IGNORE);
    sched_yield();
  }
}

static void round_trip(void) {
  ++trips;
  if (!job.first) await_partner();
  atomic_store_explicit(&lines[job.rank].count, trips, memory_order_release);
  if (job.first) await_partner();
}

double time_crossing(void) {
  if (lines == NULL) return 0;
  double bursts[BURSTS];
  for (int burst = 0; burst < BURSTS; ++burst) {
    const double start = now();
    for (int trip = 0; trip < ROUND_TRIPS; ++trip) round_trip();
    bursts[burst] = now() - start;
  }
  return 1e9 * median(bursts, BURSTS) / (2 * ROUND_TRIPS);
}
