// Rank 0 produces a buffer and rank 1 consumes it, first with one MPI_Send and then in partitions
// that rank 1 takes as they arrive. It prints the time until rank 0 has the result.
//
//   mpicc -O2 early_partitions.c -o early && godwit exec mpirun -n 2 ./early [ROUNDS]
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { PARTITIONS = 16, PRODUCER = 0, CONSUMER = 1 };

typedef struct {
  uint64_t* words;
  int each;   // Words in a partition.
  int steps;  // Of arithmetic on each word, at either end. With 0, only one word of each is used.
  MPI_Request request;
} Pipeline;

static int rank;

static uint64_t stir(uint64_t word, int steps) {
  for (int step = 0; step < steps; ++step) word = (word ^ word >> 29) * 0x9e3779b97f4a7c15;
  return word;
}

static void produce(const Pipeline* line, int partition, int round) {
  uint64_t* words = line->words + (size_t)partition * line->each;
  const int used = line->steps > 0 ? line->each : 1;
  for (int i = 0; i < used; ++i) words[i] = stir(round + partition + i, line->steps);
}

static uint64_t consume(const Pipeline* line, int partition) {
  const uint64_t* words = line->words + (size_t)partition * line->each;
  const int used = line->steps > 0 ? line->each : 1;
  uint64_t sum = 0;
  for (int i = 0; i < used; ++i) sum += stir(words[i], line->steps);
  return sum;
}

static uint64_t with_one_send(Pipeline* line, int round) {
  const int count = PARTITIONS * line->each;
  uint64_t sum = 0;
  if (rank == PRODUCER) {
    for (int partition = 0; partition < PARTITIONS; ++partition) produce(line, partition, round);
    MPI_Send(line->words, count, MPI_UINT64_T, CONSUMER, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(line->words, count, MPI_UINT64_T, PRODUCER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int partition = 0; partition < PARTITIONS; ++partition) sum += consume(line, partition);
  }
  return sum;
}

static uint64_t with_partitions(Pipeline* line, int round) {
  uint64_t sum = 0;
  MPI_Start(&line->request);
  for (int partition = 0; partition < PARTITIONS; ++partition) {
    if (rank == PRODUCER) {
      produce(line, partition, round);
      MPI_Pready(partition, line->request);
    } else {
      for (int arrived = 0; !arrived;) MPI_Parrived(line->request, partition, &arrived);
      sum += consume(line, partition);
    }
  }
  MPI_Wait(&line->request, MPI_STATUS_IGNORE);
  return sum;
}

// Returns the seconds for a round, and adds the consumer's sums to `total`.
static double measure(uint64_t (*way)(Pipeline*, int), Pipeline* line, int rounds,
                      uint64_t* total) {
  way(line, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int round = 1; round <= rounds; ++round) {
    uint64_t sum = way(line, round);
    MPI_Bcast(&sum, 1, MPI_UINT64_T, CONSUMER, MPI_COMM_WORLD);
    *total += sum;
  }
  return (MPI_Wtime() - start) / rounds;
}

// Returns whether both ways gave the same sums.
static int compare(int kibibytes, int steps, int rounds) {
  Pipeline line = {.words = calloc(kibibytes, 1024),
                   .each = kibibytes * 1024 / PARTITIONS / (int)sizeof(uint64_t),
                   .steps = steps};
  if (rank == PRODUCER) {
    MPI_Psend_init(line.words, PARTITIONS, line.each, MPI_UINT64_T, CONSUMER, 0, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &line.request);
  } else {
    MPI_Precv_init(line.words, PARTITIONS, line.each, MPI_UINT64_T, PRODUCER, 0, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &line.request);
  }
  uint64_t totals[2] = {0, 0};
  const double whole = measure(with_one_send, &line, rounds, &totals[0]);
  const double parts = measure(with_partitions, &line, rounds, &totals[1]);
  if (rank == PRODUCER) {
    printf("%5d KiB %6d %11.1f us %11.1f us %7.2fx\n", kibibytes, steps, whole * 1e6, parts * 1e6,
           whole / parts);
  }
  MPI_Request_free(&line.request);
  free(line.words);
  return totals[0] == totals[1];
}

int main(int argc, char** argv) {
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 100;
  if (size != 2 || rounds < 1) {
    if (rank == 0) fprintf(stderr, "usage: mpirun -n 2 %s [ROUNDS]\n", argv[0]);
    MPI_Finalize();
    return 2;
  }

  int same = 1;
  if (rank == PRODUCER) puts("   buffer  steps   one MPI_Send  16 partitions    ratio");
  for (int kibibytes = 8; kibibytes <= 2048; kibibytes *= 256) {
    const int steps[] = {0, 1, 16};
    for (int i = 0; i < 3; ++i) same &= compare(kibibytes, steps[i], rounds);
  }
  if (rank == PRODUCER) puts(same ? "both ways gave the same sums" : "the sums differ");
  MPI_Finalize();
  return !same;
}
