#include "program.h"

#include "usage.h"

static uint64_t state;

// SplitMix64.
int draw(int limit) {
  uint64_t z = state += 0x9E3779B97F4A7C15U;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
  z = (z ^ z >> 27) * 0x94D049BB133111EBU;
  return (int)((z ^ z >> 31) % (uint64_t)limit);
}

bool one_in(int chances) { return draw(chances) == 0; }

int draw_length(int most) {
  const int bits = 32 - __builtin_clz((unsigned)most);
  const int limit = 1 << draw(bits + 1);
  return 1 + draw(limit < most ? limit : most);
}

ShapeKind draw_shape(int elements) {
  return elements == 0 || elements % SHAPE_UNIT || one_in(3) ? PLAIN : draw(SHAPE_KINDS);
}

static void run_program(long seed) {
  const char* without = option("without");
  state = (uint64_t)seed;
  restart_watchdog();
  set_variant("--seed=%ld --programs=1", seed);
  Memory* memory = list_has(without, "epochs") ? NULL : memory_open();
  set_variant("--seed=%ld --programs=1", seed);
  for (int steps = 1 + draw(5); steps > 0; steps--) {
    Messages* messages = one_in(3) || list_has(without, "messages") ? NULL : messages_begin();
    Partitions* parts = !one_in(3) || list_has(without, "partitions") ? NULL : partitions_begin();
    if (memory) run_epoch(memory);
    if (parts) partitions_finish(parts);
    if (messages) messages_finish(messages);
  }
  if (memory) memory_close(memory);
}

CASE(random_programs, .tags = "representative") {
  const long first = option_number("seed", 1), programs = option_number("programs", 40);
  for (long seed = first; seed < first + programs; seed++) run_program(seed);
}

enum { RESIDENT, DESCRIPTORS, MAPPINGS, MEASURES, PERIODS = 10 };

// Pools and caches may fill during the first half. After that, nothing may grow.
CASE(soak, .tags = "on_request") {
  const double begin = now(), period = (double)option_number("seconds", 1200) / PERIODS;
  long seed = option_number("seed", 1), usage[PERIODS][MEASURES];
  if (rank == 0)
    printf("seconds  next seed  resident KiB  descriptors  mappings (most on a rank)\n");
  for (int i = 0; i < PERIODS; i++) {
    for (int more = 1; more; MPI_Bcast(&more, 1, MPI_INT, 0, comm)) {
      run_program(seed++);
      more = now() < begin + (i + 1) * period;
    }
    const long mine[MEASURES] = {resident_bytes() / 1024, open_descriptors(), memory_mappings()};
    MPI_Allreduce(mine, usage[i], MEASURES, MPI_LONG, MPI_MAX, comm);
    if (rank != 0) continue;
    printf("%7.0f %10ld %13ld %12ld %9ld\n", now() - begin, seed, usage[i][RESIDENT],
           usage[i][DESCRIPTORS], usage[i][MAPPINGS]);
    fflush(stdout);
  }
  const long *halfway = usage[PERIODS / 2 - 1], *last = usage[PERIODS - 1];
  CHECK(last[RESIDENT] <= halfway[RESIDENT] * 11 / 10, "memory keeps growing");
  CHECK(last[DESCRIPTORS] <= halfway[DESCRIPTORS], "descriptors keep growing");
  CHECK(last[MAPPINGS] <= halfway[MAPPINGS] * 11 / 10, "mappings keep growing");
}
