#include "p2p.h"

Send* const blocking_send[MODES] = {MPI_Send, MPI_Bsend, MPI_Ssend, MPI_Rsend};
StartSend* const immediate_send[MODES] = {MPI_Isend, MPI_Ibsend, MPI_Issend, MPI_Irsend};
StartSend* const persistent_send[MODES] = {MPI_Send_init, MPI_Bsend_init, MPI_Ssend_init,
                                           MPI_Rsend_init};

void attach_buffer(int messages, int ints_each) {
  int bytes;
  MPI_Pack_size(ints_each, MPI_INT, comm, &bytes);
  bytes = messages * (bytes + MPI_BSEND_OVERHEAD);
  MPI_Buffer_attach(allocate(bytes, 1), bytes);
}

void detach_buffer(void) {
  void* space;
  MPI_Buffer_detach(&space, &(int){0});
  free(space);
}

void check_no_message_is_left(void) {
  int found;
  MPI_Barrier(comm);
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
  CHECK(!found, "a message is left over");
  MPI_Barrier(comm);
}

void check_status(const char* file, int line, const MPI_Status* status, int source, int tag,
                  int ints) {
  int cancelled;
  MPI_Test_cancelled(status, &cancelled);
  check_equal(file, line, "the source", status->MPI_SOURCE, source);
  check_equal(file, line, "the tag", status->MPI_TAG, tag);
  check_equal(file, line, "the count", count_of(status, MPI_INT), ints);
  check_equal(file, line, "the cancellation flag", cancelled, 0);
}

void exchange_with_all(MPI_Comm members) {
  enum { LARGE = 40000 };
  int me, peers, inter, *out = allocate(2 * LARGE, sizeof(int)), *in = out + LARGE;
  MPI_Comm_rank(members, &me);
  MPI_Comm_test_inter(members, &inter);
  (inter ? MPI_Comm_remote_size : MPI_Comm_size)(members, &peers);
  fill(out, LARGE, 100 * me);
  for (int count = 4; count <= LARGE; count *= 10000) {
    MPI_Request requests[MAX_RANKS];
    for (int peer = 0; peer < peers; peer++) {
      MPI_Isend(out, count, MPI_INT, peer, count, members, &requests[peer]);
    }
    bool heard[MAX_RANKS] = {0};
    for (int i = 0; i < peers; i++) {
      MPI_Status status;
      MPI_Recv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, count, members, &status);
      const int source = status.MPI_SOURCE;
      CHECK(source >= 0 && source < peers && !heard[source], "unexpected source %d", source);
      heard[source] = true;
      CHECK_EQ(count_of(&status, MPI_INT), count);
      CHECK_FILLED(in, count, 100 * source);
    }
    MPI_Waitall(peers, requests, MPI_STATUSES_IGNORE);
  }
  free(out);
}
