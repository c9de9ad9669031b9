// A distributed hash table that counts the 12-letter words of a made-up genome, and checks itself.
//
//   mpicc -O2 demo.c -o demo
//   mpirun -n 2 ./demo
//   godwit exec mpirun -n 2 ./demo
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORD = 12, GENOME = 20000, READS = 2000, READ_LENGTH = 100, BUCKETS = 4 * GENOME };

typedef struct {
  uint64_t key;  // 0 while the bucket is free.
  uint64_t count;
} Bucket;

static int rank;
static int size;

static uint64_t hash(uint64_t value) {
  value = (value + 1) * 0x9E3779B97F4A7C15U;
  return (value ^ (value >> 32)) * 0xBF58476D1CE4E5B9U >> 16;
}

// The word at each position of the genome, two bits a letter, with a leading 1.
static uint64_t words[GENOME];

static void make_genome(void) {
  const uint64_t mark = (uint64_t)1 << (2 * WORD);
  uint64_t letters = 0;
  for (int position = 0; position < GENOME; ++position) {
    letters = (letters * 4 + hash(position) % 4) % mark;
    words[position] = mark + letters;
  }
}

static const uint64_t* words_of(int read) { return &words[hash(read) % (GENOME - READ_LENGTH)]; }
static int owner(uint64_t key) { return (int)(hash(key) / BUCKETS % size); }

static void count(uint64_t key, MPI_Win table) {
  static const uint64_t free_key = 0;
  static const uint64_t one = 1;
  for (uint64_t bucket = hash(key);; ++bucket) {
    const MPI_Aint place = (MPI_Aint)(bucket % BUCKETS * sizeof(Bucket));
    uint64_t found;
    MPI_Compare_and_swap(&key, &free_key, &found, MPI_UINT64_T, owner(key), place, table);
    MPI_Win_flush(owner(key), table);
    if (found != free_key && found != key) continue;
    MPI_Accumulate(&one, 1, MPI_UINT64_T, owner(key), place + (MPI_Aint)offsetof(Bucket, count), 1,
                   MPI_UINT64_T, MPI_SUM, table);
    return;
  }
}

// Takes every word of every read out of this rank's part again, which must leave all counts at 0.
static int is_right(Bucket* buckets) {
  for (int read = 0; read < READS; ++read) {
    for (int i = 0; i < READ_LENGTH; ++i) {
      const uint64_t key = words_of(read)[i];
      if (owner(key) != rank) continue;
      uint64_t bucket = hash(key) % BUCKETS;
      for (; buckets[bucket].key != key; bucket = (bucket + 1) % BUCKETS) {
        if (buckets[bucket].key == 0) return 0;
      }
      --buckets[bucket].count;
    }
  }
  for (int bucket = 0; bucket < BUCKETS; ++bucket) {
    if (buckets[bucket].count != 0) return 0;
  }
  return 1;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  make_genome();

  Bucket* buckets;
  MPI_Win table;
  MPI_Alloc_mem(BUCKETS * sizeof(Bucket), MPI_INFO_NULL, &buckets);
  memset(buckets, 0, BUCKETS * sizeof(Bucket));
  MPI_Win_create(buckets, BUCKETS * sizeof(Bucket), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &table);

  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  MPI_Win_lock_all(0, table);
  for (int read = rank; read < READS; read += size) {
    for (int i = 0; i < READ_LENGTH; ++i) count(words_of(read)[i], table);
  }
  MPI_Win_unlock_all(table);
  MPI_Barrier(MPI_COMM_WORLD);
  const double seconds = MPI_Wtime() - start;
  MPI_Win_free(&table);

  int right = is_right(buckets);
  MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("%.1f ms to count %d words on %d ranks; %s\n", 1e3 * seconds, READS * READ_LENGTH, size,
           right ? "every count is right" : "THE COUNTS ARE WRONG");
  }
  MPI_Free_mem(buckets);
  MPI_Finalize();
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
