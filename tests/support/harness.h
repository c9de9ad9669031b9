// A suite is one MPI program of many self-checking cases; docs/testing.md describes its options.
#pragma once

#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 64 };

/// The running case's communicator, and this process's place in it and in a ring of its ranks.
extern MPI_Comm comm;
extern int rank, size, next, previous;

typedef struct Case {
  const char* name;
  void (*run)(void);
  const char* tags;  ///< Separated by commas.
  int ranks;         ///< The job is cut into groups of this size; 0 means the whole job.
  int min_ranks;
  struct Case* following;
} Case;

void register_case(Case* added);

/// CASE(name, .tags = "representative", .ranks = 2) { body }
#define CASE(id, ...)                                            \
  static void id(void);                                          \
  __attribute__((constructor)) static void register_##id(void) { \
    static Case entry = {.name = #id, .run = id, __VA_ARGS__};   \
    register_case(&entry);                                       \
  }                                                              \
  static void id(void)

// Checks. A failure ends the job, and names the case, its variant and its step.

#define CHECK(condition, ...) ((condition) ? (void)0 : fail(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK_EQ(got, want) \
  check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(want))
#define CHECK_CLASS(call, want) check_class(__FILE__, __LINE__, #call, call, want)
/// The integers are first, first + 1, ...
#define CHECK_FILLED(data, count, first) \
  check_series(__FILE__, __LINE__, #data, data, count, first, 1)
#define CHECK_ALL(data, count, value) check_series(__FILE__, __LINE__, #data, data, count, value, 0)
/// The bytes are those that `fill_bytes` writes for this seed.
#define CHECK_BYTES(data, count, seed) check_bytes(__FILE__, __LINE__, #data, data, count, seed)

void fail(const char* file, int line, const char* format, ...)
    __attribute__((noreturn, format(printf, 3, 4)));
void check_equal(const char* file, int line, const char* what, long long got, long long want);
void check_class(const char* file, int line, const char* what, int code, int want);
void check_series(const char* file, int line, const char* what, const int* data, long count,
                  int first, int step);
void check_bytes(const char* file, int line, const char* what, const void* data, size_t count,
                 int seed);

void set_variant(const char* format, ...) __attribute__((format(printf, 1, 2)));
void set_step(const char* format, ...) __attribute__((format(printf, 1, 2)));
/// Gives the running case its whole time limit again.
void restart_watchdog(void);

// Conveniences.

void fill(int* data, long count, int first);
void fill_with(int* data, long count, int value);
void fill_bytes(void* data, size_t count, int seed);
/// Zeroed memory, or a failure.
void* allocate(size_t count, size_t each);
int count_of(const MPI_Status* status, MPI_Datatype type);
/// Sleeps without entering MPI.
void nap(int milliseconds);
/// Seconds on a monotonic clock, without entering MPI.
double now(void);
/// Runs `work(id, argument)` on `count` new threads, and joins them.
void run_threads(int count, void (*work)(int id, void* argument), void* argument);
/// Collective: whether the ranks of `members` can all share memory.
bool on_one_node(MPI_Comm members);
/// Collective: an inter-communicator between the even and the odd ranks of `comm`.
MPI_Comm even_odd_intercomm(void);
/// Collective: a communicator of the whole job that comes from a new session.
MPI_Comm session_comm(MPI_Session* session);

/// The value of --NAME=VALUE, or else of the variable GODWIT_TEST_NAME, or else null.
const char* option(const char* name);
long option_number(const char* name, long otherwise);
/// Whether a comma-separated list, which may be null, has this word.
bool list_has(const char* list, const char* word);
/// The path that this suite was started by.
const char* program_path(void);

/// This process's value of an MPI_T counter; 0 if no loaded component has it.
unsigned long long counter(const char* name);
/// Collective over `comm`: the sum of `counter`.
unsigned long long counter_total(const char* name);
