// What godwit_cm does when its receiver is full. The runs set a limit of a mebibyte or less.
#include "harness.h"
#include "usage.h"

enum { DATA, SIGNAL, WORDS = 1000, MESSAGES = 10000 };

static void send_numbered(int words, int messages) {
  int data[WORDS];
  for (int i = 0; i < messages; i++) {
    fill(data, words, i);
    MPI_Send(data, words, MPI_INT, 1, DATA, comm);
  }
}

static void receive_numbered(int words, int number) {
  int data[WORDS];
  MPI_Recv(data, words, MPI_INT, 0, DATA, comm, MPI_STATUS_IGNORE);
  CHECK_FILLED(data, words, number);
}

// MPI would allow this program to deadlock, but programs like it run on other libraries.
CASE(blocking_sends_outlast_a_stuck_receiver, .ranks = 2) {
  const long before = resident_bytes();
  MPI_Barrier(comm);
  if (rank == 0) {
    const unsigned long long spilled = counter("godwit_p2p_spilled");
    send_numbered(WORDS, MESSAGES);
    MPI_Send(NULL, 0, MPI_INT, 1, SIGNAL, comm);
    CHECK(counter("godwit_p2p_spilled") > spilled + MESSAGES / 2, "the sender was not stopped");
  } else {
    MPI_Recv(NULL, 0, MPI_INT, 0, SIGNAL, comm, MPI_STATUS_IGNORE);
    const long growth = resident_bytes() - before;
    CHECK(growth < (long)sizeof(int) * WORDS * MESSAGES / 2, "the receiver grew by %ld", growth);
    for (int i = 0; i < MESSAGES; i++) receive_numbered(WORDS, i);
  }
}

CASE(sender_resumes_after_each_stop, .ranks = 2) {
  for (int round = 0; round < 4; round++) {
    const int words = round % 2 ? 2 : WORDS, messages = round % 2 ? 20000 : 1000;
    set_step("round %d", round);
    if (rank == 0) send_numbered(words, messages);
    MPI_Barrier(comm);
    for (int i = 0; rank == 1 && i < messages; i++) receive_numbered(words, i);
    MPI_Barrier(comm);
  }
  const unsigned long long spilled = counter("godwit_p2p_spilled");
  if (rank == 0) send_numbered(WORDS, 1);
  if (rank == 1) receive_numbered(WORDS, 0);
  CHECK_EQ(counter("godwit_p2p_spilled"), spilled);
}

CASE(synchronous_send_still_waits_behind_spilled_ones, .ranks = 2) {
  int data[WORDS], done;
  if (rank == 0) {
    MPI_Request request;
    send_numbered(WORDS, MESSAGES / 4);
    fill(data, WORDS, MESSAGES / 4);
    MPI_Issend(data, WORDS, MPI_INT, 1, DATA, comm, &request);
    MPI_Ssend(NULL, 0, MPI_INT, 1, SIGNAL, comm);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done, "a synchronous send completed before its receive was posted");
    MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    MPI_Recv(NULL, 0, MPI_INT, 0, SIGNAL, comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    for (int i = 0; i <= MESSAGES / 4; i++) receive_numbered(WORDS, i);
  }
}

// The receiver's probes take in messages faster than its receives use them up.
CASE(ten_million_messages_to_a_slower_receiver, .tags = "huge", .ranks = 2) {
  enum { MANY = 10 * 1000 * 1000, SHORT = 25 };
  const long before = resident_bytes();
  if (rank == 0) send_numbered(SHORT, MANY);
  for (int i = 0, found; rank == 1 && i < MANY; i++) {
    if (i % 16 == 0) MPI_Iprobe(0, SIGNAL, comm, &found, MPI_STATUS_IGNORE);
    receive_numbered(SHORT, i);
  }
  const long growth = resident_bytes() - before;
  CHECK(growth < 200L << 20, "this rank grew by %ld bytes", growth);
}

CASE(sender_keeps_a_bounded_amount, .ranks = 2) {
  enum { BYTES = 32 * 1024, MANY = 16 * 1024 };
  static char data[BYTES];
  static MPI_Request requests[MANY];
  const unsigned long long spilled = counter("godwit_p2p_spilled");
  for (int i = 0; rank == 0 && i < MANY; i++) {
    MPI_Isend(data, BYTES, MPI_CHAR, 1, DATA, comm, &requests[i]);
  }
  MPI_Barrier(comm);
  if (rank == 0) {
    const unsigned long long kept = counter("godwit_p2p_spilled") - spilled;
    CHECK(kept > 0 && kept * BYTES <= 256 << 20, "the sender copied %llu messages", kept);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
  }
  for (int i = 0; rank == 1 && i < MANY; i++) {
    MPI_Recv(data, BYTES, MPI_CHAR, 0, DATA, comm, MPI_STATUS_IGNORE);
  }
}
