// Counts keys in a hash table spread over the ranks, as a genome assembler counts k-mers. A rank
// claims a bucket by compare-and-swap, probing linearly, and then adds to the bucket's count.
#include <stdint.h>
#include <string.h>

#include "window.h"

enum { BUCKETS = 8192, KEYS_PER_RANK = 4096, INSERTS = 512 };

typedef struct {
  uint64_t key;  // 0 while the bucket is free.
  uint64_t count;
} Bucket;

static Window window;

static uint64_t mixed(uint64_t value) {
  value = (value ^ (value >> 31)) * 0x9E3779B97F4A7C15U;
  return (value ^ (value >> 29)) * 0xBF58476D1CE4E5B9U >> 8;
}

static uint64_t key_of(long insert) {
  const uint64_t draw = mixed((uint64_t)insert * job.size + job.rank + ((uint64_t)job.batch << 40));
  return 1 + draw % ((uint64_t)KEYS_PER_RANK * job.size);
}

static void open_table(const Case* self) {
  (void)self;
  window = open_locked_window(WIN_ALLOCATE, BUCKETS * sizeof(Bucket));
}

static void reset_table(const Case* self) {
  (void)self;
  memset(window.local, 0, BUCKETS * sizeof(Bucket));
  MPI_Win_sync(window.handle);
}

static void count_key(uint64_t key) {
  static const uint64_t free_key = 0;
  static const uint64_t one = 1;
  const int owner = (int)(key % (unsigned)job.size);
  for (size_t bucket = mixed(key) % BUCKETS;; bucket = (bucket + 1) % BUCKETS) {
    uint64_t found;
    MPI_Compare_and_swap(&key, &free_key, &found, MPI_UINT64_T, owner,
                         word_at(&window, owner, 2 * bucket), window.handle);
    MPI_Win_flush(owner, window.handle);
    if (found == free_key || found == key) {
      MPI_Accumulate(&one, 1, MPI_UINT64_T, owner, word_at(&window, owner, 2 * bucket + 1), 1,
                     MPI_UINT64_T, MPI_SUM, window.handle);
      return;
    }
  }
}

static void run_inserts(const Case* self, long rounds) {
  (void)self;
  for (long insert = 0; insert < rounds * INSERTS; ++insert) count_key(key_of(insert));
  MPI_Win_flush_all(window.handle);
}

// No key has two buckets, and a checksum of the table equals that of the keys drawn.
static bool verify_table(const Case* self, long rounds) {
  (void)self;
  const Bucket* buckets = window.local;
  bool seen[KEYS_PER_RANK + 1] = {false};
  bool unique = true;
  uint64_t balance = 0;
  MPI_Win_sync(window.handle);
  for (long insert = 0; insert < rounds * INSERTS; ++insert) balance += mixed(key_of(insert));
  for (const Bucket* bucket = buckets; unique && bucket < buckets + BUCKETS; ++bucket) {
    if (bucket->key == 0) continue;
    const uint64_t place = bucket->key / job.size;
    unique = place <= KEYS_PER_RANK && !seen[place];
    if (unique) seen[place] = true;
    balance -= mixed(bucket->key) * bucket->count;
  }
  MPI_Allreduce(MPI_IN_PLACE, &balance, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return unique && balance == 0;
}

static void close_table(const Case* self) {
  (void)self;
  close_locked_window(&window);
}

void add_hash_table_case(void) {
  static const Kernel kernel = {open_table, reset_table, run_inserts, verify_table, close_table};
  add_case((Case){.kernel = &kernel, .seconds = 0.2, .steps = INSERTS}, "app/hash_table");
}
