#include "measure.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MIN_SAMPLES = 2, CHECKED_ROUNDS = 3 };

static char hang_message[128];
static size_t hang_message_length;

static void end_hung_process(int signal_number) {
  (void)signal_number;
  const ssize_t written = write(STDERR_FILENO, hang_message, hang_message_length);
  (void)written;
  _exit(EXIT_FAILURE);
}

static void watch(const Case* watched, unsigned limit) {
  hang_message_length = snprintf(hang_message, sizeof hang_message,
                                 "godwit-bench: %s is stuck for %u s\n", watched->name, limit);
  signal(SIGALRM, end_hung_process);
  alarm(limit);
}

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int ascending(const void* left, const void* right) {
  const double a = *(const double*)left;
  const double b = *(const double*)right;
  return (a > b) - (a < b);
}

double median(double* values, int count) {
  qsort(values, count, sizeof *values, ascending);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

typedef struct {
  Sample sample;
  double seconds;  // The same on every rank, so that all decide alike what comes next.
  bool right;
} Batch;

static Batch run_batch(const Case* measured, long rounds, unsigned limit) {
  Batch batch;
  alarm(limit);
  ++job.batch;
  measured->kernel->reset(measured);
  MPI_Barrier(MPI_COMM_WORLD);
  batch.sample.crossing_before = time_crossing();
  const double start = now();
  measured->kernel->run(measured, rounds);
  batch.seconds = now() - start;
  // A passive target spends the batch here, inside MPI.
  MPI_Allreduce(MPI_IN_PLACE, &batch.seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  batch.sample.crossing_after = time_crossing();
  batch.sample.nanoseconds = 1e9 * batch.seconds / (double)(rounds * measured->steps);
  int right = measured->kernel->verify(measured, rounds);
  MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  batch.right = right;
  return batch;
}

// Batches grow until one is long enough to be a sample, which also warms the path.
static void take_samples(const Case* measured, double budget, unsigned limit, Measurement* result) {
  const double wanted = budget / MAX_SAMPLES;
  long rounds = budget > 0 ? 1 : CHECKED_ROUNDS;
  double spent = 0;
  while (result->right && result->count < MAX_SAMPLES &&
         (spent < budget || result->count < MIN_SAMPLES)) {
    const Batch batch = run_batch(measured, rounds, limit);
    result->right = batch.right;
    if (batch.seconds >= wanted / 2) {
      result->samples[result->count++] = batch.sample;
      spent += batch.seconds;
    } else {
      const double growth = batch.seconds > wanted / 100 ? wanted / batch.seconds : 100;
      rounds = (long)((double)rounds * growth);
    }
  }
}

Measurement measure(const Case* measured, double scale, unsigned limit) {
  watch(measured, limit);
  measured->kernel->open(measured);
  // The first round pays for connections, registrations and page faults.
  Measurement result = {.right = run_batch(measured, 1, limit).right};
  take_samples(measured, scale * measured->seconds, limit, &result);
  measured->kernel->close(measured);
  MPI_Barrier(MPI_COMM_WORLD);
  alarm(0);
  return result;
}
