// A sender that outruns its receiver neither deadlocks nor fills the receiver's memory.
#include "p2p.h"
#include "usage.h"

// Both sides fill every queue between them before either receives.
CASE(flood_in_both_directions, .tags = "flow_control") {
  enum { MESSAGES = 1500, MOST = 700 };
  static int out[MESSAGES + MOST], in[MOST];
  static MPI_Request requests[MESSAGES];
  fill(out, MESSAGES + MOST, 0);
  for (int i = 0; i < MESSAGES; i++) {
    MPI_Isend(out + i, i % MOST, MPI_INT, next, 0, comm, &requests[i]);
  }
  for (int i = 0; i < MESSAGES; i++) {
    MPI_Status status;
    MPI_Recv(in, MOST, MPI_INT, previous, 0, comm, &status);
    CHECK_STATUS(&status, previous, 0, i % MOST);
    CHECK_FILLED(in, i % MOST, i);
  }
  MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

// The receiver wants the last message first, so holding the sender back entirely would deadlock.
static void outrun_receiver(int messages, int words, long most_growth) {
  int* data = allocate(words, sizeof(int));
  fill(data, words, 5);
  const long before = resident_bytes();
  MPI_Barrier(comm);
  if (rank == 0) {
    MPI_Request* requests = allocate(messages, sizeof(MPI_Request));
    for (int i = 0; i < messages; i++) MPI_Isend(data, words, MPI_INT, 1, 0, comm, &requests[i]);
    MPI_Send(NULL, 0, MPI_INT, 1, 1, comm);
    MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    free(requests);
  } else {
    MPI_Recv(NULL, 0, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE);
    const long growth = resident_bytes() - before;
    CHECK(growth < most_growth, "the receiver grew by %ld bytes", growth);
    for (int i = 0; i < messages; i++) {
      data[words - 1] = 0;
      MPI_Recv(data, words, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
      CHECK_EQ(data[words - 1], 4 + words);
    }
  }
  free(data);
}

CASE(last_message_is_wanted_first, .tags = "flow_control", .ranks = 2) {
  outrun_receiver(3000, 500, 1L << 30);
}

// 800 MB of payload is outstanding, of which the receiver may hold a quarter at most.
CASE(unreceived_payloads_are_bounded, .tags = "huge,beyond_stock", .ranks = 2) {
  outrun_receiver(200000, 1000, 200L << 20);
}
