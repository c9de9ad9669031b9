// Several threads of each rank send and receive at once.
#include <stdatomic.h>

#include "p2p.h"

enum { THREADS = 3, ROUNDS = 24, MOST = 20000 };

static int count_for(int round) { return (const int[]){1, 600, 0, MOST}[round % 4]; }

static void exchange_on_own_tag(int id, void* argument) {
  (void)argument;
  int *out = allocate(2 * MOST, sizeof(int)), *in = out + MOST;
  for (int round = 0; round < ROUNDS; round++) {
    const int count = count_for(round + id);
    MPI_Request request;
    MPI_Status status;
    fill(out, count, 100 * id + round);
    immediate_send[round % 3](out, count, MPI_INT, next, id, comm, &request);
    MPI_Recv(in, MOST, MPI_INT, round % 2 ? MPI_ANY_SOURCE : previous, id, comm, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_STATUS(&status, previous, id, count);
    CHECK_FILLED(in, count, 100 * id + round);
  }
  free(out);
}

CASE(threads_use_their_own_tags, .tags = "threads,representative") {
  attach_buffer(THREADS * ROUNDS / 3, MOST);
  run_threads(THREADS, exchange_on_own_tag, NULL);
  detach_buffer();
}

// Thread 0 sends, and the others compete for the messages.
static void compete_for_messages(int id, void* argument) {
  atomic_int* deliveries = argument;
  int* data = allocate(MOST, sizeof(int));
  for (int i = 0; id == 0 && i < THREADS * ROUNDS; i++) {
    fill(data, count_for(i), i);
    MPI_Send(data, count_for(i), MPI_INT, next, i, comm);
  }
  for (int i = 0, last = -1; id != 0 && i < ROUNDS; i++) {
    MPI_Status status;
    MPI_Message message;
    if (id == 1) {
      MPI_Recv(data, MOST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    } else {
      MPI_Mprobe(previous, MPI_ANY_TAG, comm, &message, &status);
      MPI_Mrecv(data, count_of(&status, MPI_INT), MPI_INT, &message, &status);
    }
    CHECK(status.MPI_TAG > last, "message %d came after %d", status.MPI_TAG, last);
    last = status.MPI_TAG;
    CHECK_FILLED(data, count_for(last), last);
    deliveries[last]++;
  }
  free(data);
}

CASE(threads_compete_for_messages, .tags = "threads") {
  atomic_int deliveries[THREADS * ROUNDS] = {0};
  run_threads(1 + THREADS, compete_for_messages, deliveries);
  for (int i = 0; i < THREADS * ROUNDS; i++) CHECK_EQ(deliveries[i], 1);
}

// A thread that blocks must not keep the others out, even when they are its partner.
static void ping_pong_within_rank(int id, void* argument) {
  (void)argument;
  for (int round = 0; round < ROUNDS; round++) {
    int value = round;
    if (id == round % 2) {
      MPI_Ssend(&value, 1, MPI_INT, rank, round, comm);
    } else {
      value = -1;
      MPI_Recv(&value, 1, MPI_INT, rank, round, comm, MPI_STATUS_IGNORE);
      CHECK_EQ(value, round);
    }
  }
}

CASE(threads_send_to_each_other, .tags = "threads") { run_threads(2, ping_pong_within_rank, NULL); }

static void make_and_use_communicator(int id, void* argument) {
  MPI_Comm copy;
  MPI_Comm_dup(((MPI_Comm*)argument)[id], &copy);
  exchange_with_all(copy);
  MPI_Comm_free(&copy);
}

CASE(threads_make_communicators, .tags = "threads") {
  MPI_Comm parents[THREADS];
  for (int id = 0; id < THREADS; id++) MPI_Comm_dup(comm, &parents[id]);
  run_threads(THREADS, make_and_use_communicator, parents);
  for (int id = 0; id < THREADS; id++) MPI_Comm_free(&parents[id]);
}
