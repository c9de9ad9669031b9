// What the cases of the benchmark share. docs/benchmark.md describes the method.
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum { KIB = 1024, MIB = KIB * KIB };

typedef struct Case Case;

/// The steps of a case. Every rank takes each of them, and only `run` is timed.
typedef struct {
  void (*open)(const Case*);
  /// Gives the buffers contents that no earlier batch had.
  void (*reset)(const Case*);
  void (*run)(const Case*, long rounds);
  /// Whether this rank holds exactly what that many rounds must leave.
  bool (*verify)(const Case*, long rounds);
  void (*close)(const Case*);
} Kernel;

/// `blocks` runs of `words` doubles, whose starts are `stride` doubles apart.
typedef struct {
  int blocks;
  int words;
  int stride;
} Shape;

struct Case {
  char name[64];
  const Kernel* kernel;
  double seconds;  ///< How long to sample it.
  int steps;       ///< What a round's time is divided by: 2 for a ping-pong.
  int variant;     ///< The kernel's own choice, such as the call to make.
  int memory;      ///< A Memory, for the one-sided cases.
  Shape shape;
};

/// Ranks work in pairs, one from each half of the job, so that two nodes talk to each other.
typedef struct {
  int rank;
  int size;
  int partner;
  bool first;  ///< In the lower half: the origin, or the sender.
  int batch;   ///< Counts the batches of rounds, alike on every rank.
} Job;
extern Job job;

// The catalogue.
void add_case(Case added, const char* name_format, ...) __attribute__((format(printf, 2, 3)));
void add_floor_cases(void);
void add_transfer_cases(int memory);
void add_atomic_cases(int memory);
void add_epoch_cases(int memory);
void add_ping_pong_cases(void);
void add_stream_cases(void);
void add_partitioned_cases(void);
void add_matrix_case(void);
void add_hash_table_case(void);
void add_halo_case(void);

/// The size of that many doubles, such as "8" or "4M". Valid until the next call.
const char* size_name(long words);

// Test data: small whole numbers, so that sums are exact in any order.
static inline double pattern(size_t index) {
  return (double)((((int)index + job.batch * 7919) & 0xFFFFF) + 1);
}
void fill_pattern(double* words, size_t count);
void fill_with(double* words, size_t count, double value);
/// Whether the words from index `begin` up to `end` are as fill_pattern leaves them.
bool holds_pattern(const double* words, size_t begin, size_t end);

static inline Shape contiguous(int words) { return (Shape){1, words, words}; }
static inline size_t payload(Shape shape) { return (size_t)shape.blocks * shape.words; }
static inline size_t span(Shape shape) { return (size_t)shape.blocks * shape.stride; }
MPI_Datatype vector_of(Shape shape);

/// Page-aligned heap memory. Ends the job if there is none.
void* allocate(size_t bytes);

/// Runs `work` on this thread with 0 and on a new one with 1, and waits for both.
void run_on_two_threads(void (*work)(int thread, long rounds), long rounds);
