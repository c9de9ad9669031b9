#include "meter.h"

#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <x86intrin.h>

enum { kBatches = 3 };

/* Soft-RoCE's doorbell is a write, and a rank that waits yields. Other ranks and the kernel run
 * inside those two calls; the rest, with the odd timer interrupt, is this rank's user space. */
static _Thread_local unsigned long long away, yields;

ssize_t write(int fd, const void* data, size_t size) {
  away -= __rdtsc();
  const long result = syscall(SYS_write, fd, data, size);
  away += __rdtsc();
  return result;
}

int sched_yield(void) {
  ++yields;
  away -= __rdtsc();
  syscall(SYS_sched_yield);
  away += __rdtsc();
  return 0;
}

void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static int compare(const void* left, const void* right) {
  const double a = *(const double*)left, b = *(const double*)right;
  return (a > b) - (a < b);
}

static double median(double* samples) {
  qsort(samples, kBatches, sizeof *samples, compare);
  return samples[kBatches / 2];
}

/* Under the fair scheduler a yield often returns at once, and the count would be of idle polls.
 * With a real-time priority the ranks alternate. */
static void take_turns(int strictly) {
  sched_setscheduler(0, strictly ? SCHED_RR : SCHED_OTHER, &(struct sched_param){strictly});
}

void measure(const char* name, int operations, void (*batch)(int operations)) {
  double all[kBatches], user[kBatches], yielded[kBatches];
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  batch(operations); /* Connects, and fills caches. */
  take_turns(1);
  for (int index = 0; index < kBatches; ++index) {
    MPI_Barrier(MPI_COMM_WORLD);
    away = yields = 0;
    const unsigned long long start = __rdtsc();
    batch(operations);
    const unsigned long long spent = __rdtsc() - start;
    all[index] = (double)spent / operations;
    user[index] = (double)(spent - away) / operations;
    yielded[index] = (double)yields / operations;
  }
  take_turns(0);
  MPI_Allreduce(MPI_IN_PLACE, user, kBatches, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, yielded, kBatches, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank != 0) return;
  printf("%s %.0f %.0f %.1f\n", name, median(all), median(user), median(yielded));
  fflush(stdout);
}
