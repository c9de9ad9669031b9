// A partition arrives on its own, whole, and without its sender's help.
#include <fcntl.h>
#include <unistd.h>

#include "channel.h"

CASE(ready_partition_arrives_alone, .tags = "representative", .ranks = 2) {
  enum { PARTS = 4, EARLY = 2 };
  for (int each = 1; each <= 20000; each *= 128) {
    Channel c = channel_of_pair(0, PARTS, each);
    for (int round = 0; round < 2; round++) {
      MPI_Start(&c.request);
      (c.sends ? ready_one : await_one)(&c, EARLY, round);
      if (!c.sends) CHECK(!has_arrived(&c, 0), "a partition arrived before it was ready");
      MPI_Barrier(comm);
      for (int part = 0; c.sends && part < PARTS; part++) {
        if (part != EARLY) ready_one(&c, part, round);
      }
      finish_round(&c, round);
    }
    channel_free(&c);
  }
}

// A counter in a file, by which the two ranks take turns without entering MPI.
static int open_baton(void) {
  char path[] = "/tmp/godwit-baton-XXXXXX";
  int file = rank == 0 ? mkstemp(path) : -1;
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, comm);
  if (rank != 0) file = open(path, O_RDWR);
  CHECK(file >= 0, "cannot open %s", path);
  MPI_Barrier(comm);
  if (rank == 0) unlink(path);
  return file;
}

static void pass_baton(int file, int turn) { CHECK_EQ(ftruncate(file, turn), 0); }

static void await_baton(int file, int turn) {
  while (lseek(file, 0, SEEK_END) < turn) nap(1);
}

enum { PARTS = 6, EARLY = 3 };

// The sender marks EARLY partitions, and leaves MPI until the receiver has seen them.
static void arrive_while_sender_sleeps(Channel* c, bool receiver_first, int baton, int* turn) {
  const int started = ++*turn, seen = ++*turn;
  if (c->sends == receiver_first) await_baton(baton, started);
  if (c->request == MPI_REQUEST_NULL) *c = channel_of_pair(0, c->parts, c->each);
  MPI_Start(&c->request);
  for (int part = 0; c->sends && part < EARLY; part++) ready_one(c, part, seen);
  if (c->sends != receiver_first) pass_baton(baton, started);

  if (c->sends) {
    await_baton(baton, seen);
    for (int part = EARLY; part < PARTS; part++) ready_one(c, part, seen);
  } else {
    for (int part = 0; part < EARLY; part++) await_one(c, part, seen);
    pass_baton(baton, seen);
  }
  finish_round(c, seen);
  MPI_Barrier(comm);
}

// In the first round even the initialisations come in the chosen order.
CASE(arrival_while_sender_is_outside_mpi, .tags = "absent_target,beyond_stock", .ranks = 2) {
  const int baton = open_baton();
  int turn = 0;
  for (int each = 2; each <= 20000; each *= 100) {
    for (int first = 0; first < 2; first++) {
      Channel c = {.request = MPI_REQUEST_NULL, .parts = PARTS, .each = each, .sends = rank == 0};
      for (int round = 0; round < 3; round++) {
        const bool receiver_first = (first + round) % 2;
        set_step("%d each, round %d, %s first", each, round,
                 receiver_first ? "receiver" : "sender");
        arrive_while_sender_sleeps(&c, receiver_first, baton, &turn);
      }
      channel_free(&c);
    }
  }
  close(baton);
}

// The partitions follow a synchronous send, which only the polling rank's progress can complete.
CASE(polling_makes_progress, .ranks = 2) {
  Channel c = channel_of_pair(0, 2, 8);
  for (int round = 0; round < 2; round++) {
    MPI_Request request;
    MPI_Start(&c.request);
    if (c.sends) {
      MPI_Recv(NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
      MPI_Ssend(NULL, 0, MPI_INT, 1, 0, comm);
      ready_all(&c, round);
    } else {
      MPI_Irecv(NULL, 0, MPI_INT, 0, 0, comm, &request);
      MPI_Send(NULL, 0, MPI_INT, 0, 0, comm);
      await_one(&c, 1, round);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    finish_round(&c, round);
  }
  channel_free(&c);
}

// The receiver only sits in another call, and the send must complete all the same.
CASE(send_completes_while_receiver_is_busy, .ranks = 2) {
  Channel c = channel_of_pair(0, 4, 30000);
  for (int round = 0; round < 2; round++) {
    MPI_Start(&c.request);
    if (c.sends) {
      ready_all(&c, round);
      finish_round(&c, round);
    }
    MPI_Barrier(comm);
    if (!c.sends) finish_round(&c, round);
  }
  channel_free(&c);
}
