// Times that the other cases cannot beat: a copy within one core, and MPI_Pready calls by
// themselves.
#include <stdlib.h>
#include <string.h>

#include "bench.h"

static double* source;
static double* destination;

static void open_copy(const Case* self) {
  source = allocate(span(self->shape) * sizeof(double));
  destination = allocate(span(self->shape) * sizeof(double));
}

static void reset_copy(const Case* self) { fill_pattern(source, span(self->shape)); }

static void run_copy(const Case* self, long rounds) {
  void* (*volatile copy)(void*, const void*, size_t) = memcpy;  // Or one round would do for all.
  for (long round = 0; job.first && round < rounds; ++round) {
    copy(destination, source, span(self->shape) * sizeof(double));
  }
}

static bool verify_copy(const Case* self, long rounds) {
  (void)rounds;
  return !job.first || holds_pattern(destination, 0, span(self->shape));
}

static void close_copy(const Case* self) {
  (void)self;
  free(source);
  free(destination);
}

// A rank sends tiny partitions to itself and starts the receive last, so that the calls can move
// nothing and no cache line crosses.
static void run_pready(const Case* self, long rounds) {
  const int partitions = self->shape.blocks;
  MPI_Request requests[2];
  MPI_Psend_init(source, partitions, 1, MPI_DOUBLE, job.rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                 &requests[0]);
  MPI_Precv_init(destination, partitions, 1, MPI_DOUBLE, job.rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                 &requests[1]);
  for (long round = 0; round < rounds; ++round) {
    MPI_Start(&requests[0]);
    for (int partition = 0; partition < partitions; ++partition) MPI_Pready(partition, requests[0]);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);
}

void add_floor_cases(void) {
  static const Kernel kernel = {open_copy, reset_copy, run_copy, verify_copy, close_copy};
  static const int sizes[] = {8 * KIB, 256 * KIB, 4 * MIB};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; ++i) {
    const Shape shape = contiguous(sizes[i] / (int)sizeof(double));
    add_case((Case){.kernel = &kernel, .seconds = 0.02, .steps = 1, .shape = shape},
             "floor/memcpy/%s", size_name(shape.words));
  }
  static const Kernel pready = {open_copy, reset_copy, run_pready, verify_copy, close_copy};
  add_case((Case){.kernel = &pready, .seconds = 0.05, .steps = 1, .shape = {1000, 1, 1}},
           "floor/pready/1000");
}
