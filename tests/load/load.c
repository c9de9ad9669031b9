#include "load.h"

#include <malloc.h>

#include "usage.h"

enum { SECONDS, BYTES, DESCRIPTORS, COSTS };
static double peak[COSTS];

void note_peak(void) {
  const double bytes = (double)resident_bytes(), descriptors = open_descriptors();
  if (bytes > peak[BYTES]) peak[BYTES] = bytes;
  if (descriptors > peak[DESCRIPTORS]) peak[DESCRIPTORS] = descriptors;
}

static void measure(const char* name, long count, void (*body)(long), double* costs) {
  set_variant("%ld", count);
  restart_watchdog();
  malloc_trim(0);
  MPI_Barrier(comm);
  const double before[COSTS] = {cpu_seconds(), (double)resident_bytes(), open_descriptors()};
  memcpy(peak, before, sizeof peak);
  body(count);
  note_peak();
  peak[SECONDS] = cpu_seconds();
  for (int i = 0; i < COSTS; i++) costs[i] = peak[i] - before[i];
  MPI_Allreduce(MPI_IN_PLACE, costs, COSTS, MPI_DOUBLE, MPI_MAX, comm);
  if (rank != 0) return;
  printf("%-32s %11ld %9.3f CPU s %9.1f MiB %4.0f descriptors\n", name, count, costs[SECONDS],
         costs[BYTES] / (1 << 20), costs[DESCRIPTORS]);
  fflush(stdout);
}

// Quadratic growth would be a hundredfold. Caches make even linear work somewhat more than tenfold.
void run_load(const char* name, long full_size, void (*body)(long count)) {
  const long count = full_size * option_number("percent", 100) / 100;
  double small[COSTS], large[COSTS];
  measure(name, count / 10, body, small);
  measure(name, count, body, large);
  CHECK(large[DESCRIPTORS] <= 4, "descriptors grow with the load");
  CHECK(large[BYTES] <= 15 * small[BYTES] + (64 << 20), "memory grows faster than the load");
  CHECK(!option("timed") || large[SECONDS] <= 40 * small[SECONDS] + 0.5,
        "time grows faster than the load");
}
