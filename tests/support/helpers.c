#include <pthread.h>
#include <time.h>

#include "harness.h"

MPI_Comm comm;
int rank, size, next, previous;

void fill(int* data, long count, int first) {
  for (long i = 0; i < count; i++) data[i] = (int)(first + i);
}

void fill_with(int* data, long count, int value) {
  for (long i = 0; i < count; i++) data[i] = value;
}

void* allocate(size_t count, size_t each) {
  void* memory = calloc(count ? count : 1, each);
  CHECK(memory, "no memory for %zu elements of %zu bytes", count, each);
  return memory;
}

int count_of(const MPI_Status* status, MPI_Datatype type) {
  int count;
  MPI_Get_count(status, type, &count);
  return count;
}

void nap(int milliseconds) {
  nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

typedef struct {
  pthread_t thread;
  int id;
  void (*work)(int, void*);
  void* argument;
} Worker;

static void* start_worker(void* argument) {
  const Worker* worker = argument;
  worker->work(worker->id, worker->argument);
  return NULL;
}

void run_threads(int count, void (*work)(int id, void* argument), void* argument) {
  Worker* workers = allocate(count, sizeof *workers);
  for (int id = 0; id < count; id++) {
    workers[id] = (Worker){.id = id, .work = work, .argument = argument};
    CHECK_EQ(pthread_create(&workers[id].thread, NULL, start_worker, &workers[id]), 0);
  }
  for (int id = 0; id < count; id++) pthread_join(workers[id].thread, NULL);
  free(workers);
}

bool on_one_node(MPI_Comm members) {
  MPI_Comm node;
  int here, all;
  MPI_Comm_split_type(members, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &here);
  MPI_Comm_size(members, &all);
  MPI_Comm_free(&node);
  return here == all;
}

MPI_Comm even_odd_intercomm(void) {
  MPI_Comm half, both;
  MPI_Comm_split(comm, rank % 2, rank, &half);
  MPI_Intercomm_create(half, 0, comm, 1 - rank % 2, 77, &both);
  MPI_Comm_free(&half);
  return both;
}

MPI_Comm session_comm(MPI_Session* session) {
  MPI_Group group;
  MPI_Comm made;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
  MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "godwit.test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
  MPI_Group_free(&group);
  return made;
}
