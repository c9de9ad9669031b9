// Buffers, test data and threads for the cases.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

static void give_up(const char* reason) {
  fprintf(stderr, "godwit-bench: %s\n", reason);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  abort();
}

const char* size_name(long words) {
  static char name[24];
  const long bytes = words * (long)sizeof(double);
  if (bytes % MIB == 0) {
    snprintf(name, sizeof name, "%ldM", bytes / MIB);
  } else if (bytes % KIB == 0) {
    snprintf(name, sizeof name, "%ldK", bytes / KIB);
  } else {
    snprintf(name, sizeof name, "%ld", bytes);
  }
  return name;
}

void fill_pattern(double* words, size_t count) {
  for (size_t i = 0; i < count; ++i) words[i] = pattern(i);
}

void fill_with(double* words, size_t count, double value) {
  for (size_t i = 0; i < count; ++i) words[i] = value;
}

bool holds_pattern(const double* words, size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) {
    if (words[i] != pattern(i)) return false;
  }
  return true;
}

MPI_Datatype vector_of(Shape shape) {
  MPI_Datatype type;
  MPI_Type_vector(shape.blocks, shape.words, shape.stride, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  return type;
}

void* allocate(size_t bytes) {
  void* memory = NULL;
  if (posix_memalign(&memory, (size_t)4 * KIB, bytes) != 0) give_up("out of memory");
  return memory;
}

typedef struct {
  void (*work)(int thread, long rounds);
  long rounds;
} Task;

static void* second_thread(void* argument) {
  const Task* task = argument;
  task->work(1, task->rounds);
  return NULL;
}

void run_on_two_threads(void (*work)(int thread, long rounds), long rounds) {
  Task task = {work, rounds};
  pthread_t second;
  if (pthread_create(&second, NULL, second_thread, &task) != 0) give_up("cannot start a thread");
  work(0, rounds);
  pthread_join(second, NULL);
}
