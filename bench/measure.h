// Samples a case, and the time that a cache line takes between the ranks' cores around each sample.
#pragma once

#include "bench.h"

enum { MAX_SAMPLES = 10 };

typedef struct {
  double nanoseconds;      ///< For one step, on the slowest rank.
  double crossing_before;  ///< In nanoseconds, or 0 where it cannot be measured.
  double crossing_after;
} Sample;

typedef struct {
  bool right;  ///< Every rank had the right data after every batch.
  int count;
  Sample samples[MAX_SAMPLES];
} Measurement;

/// Collective. Samples for `scale` times the case's own time; with 0 it only checks the data.
/// A batch that takes over `limit` seconds ends the process.
Measurement measure(const Case* measured, double scale, unsigned limit);

/// Seconds on a monotonic clock that works outside MPI_Init and MPI_Finalize too.
double now(void);

/// Sorts the values.
double median(double* values, int count);

/// Collective. Maps memory that both ranks share, if the job is two ranks on one machine.
void prepare_crossing(void);

/// Collective. The one-way time of a cache line in nanoseconds on rank 0, or 0 if unprepared.
double time_crossing(void);
