// Misuse gives an error, and neither a hang nor a stray write.
#include "channel.h"

enum { PARTS = 4, EACH = 6 };

// Open MPI raises these errors on the world or on self, whatever the request's communicator.
static void return_errors(void) {
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

#define CHECK_REFUSED(call) CHECK((call) != MPI_SUCCESS, "%s succeeded", #call)

CASE(error_in_marking, .tags = "errors,beyond_stock") {
  int flag;
  return_errors();
  Channel out = channel_to(comm, next, 0, PARTS, EACH);
  Channel in = channel_from(comm, previous, 0, PARTS, EACH);
  for (int round = 0; round < 2; round++) {
    CHECK_REFUSED(MPI_Pready(0, out.request));  // Inactive.
    MPI_Start(&out.request);
    MPI_Start(&in.request);
    CHECK_REFUSED(MPI_Pready(PARTS, out.request));
    CHECK_REFUSED(MPI_Pready(-1, out.request));
    CHECK_REFUSED(MPI_Pready_range(2, PARTS, out.request));
    CHECK_REFUSED(MPI_Pready(0, in.request));
    CHECK_REFUSED(MPI_Parrived(in.request, PARTS, &flag));
    CHECK_REFUSED(MPI_Parrived(in.request, -1, &flag));
    CHECK_REFUSED(MPI_Parrived(out.request, 0, &flag));
    ready_one(&out, 1, round);
    for (int i = 0; i < PARTS; i++) CHECK_REFUSED(MPI_Pready(1, out.request));
    MPI_Test(&out.request, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag, "refused calls completed the send");

    for (int part = 0; part < PARTS; part++) {
      if (part != 1) ready_one(&out, part, round);
    }
    finish_round(&out, round);
    finish_round(&in, round);
  }
  channel_free(&out);
  channel_free(&in);
}

// The receiver must learn of it. The sender may or may not, but must not hang.
static void transfer_unequal(int sent_each, int received_each) {
  const int room = PARTS * (sent_each + received_each);
  int* data = allocate(room, sizeof(int));
  MPI_Request request;
  set_step("%d each to %d each", sent_each, received_each);
  int code = rank == 0 ? MPI_Psend_init(data, PARTS, sent_each, MPI_INT, 1, 0, comm, MPI_INFO_NULL,
                                        &request)
                       : MPI_Precv_init(data, PARTS, received_each, MPI_INT, 0, 0, comm,
                                        MPI_INFO_NULL, &request);
  const bool made = code == MPI_SUCCESS;
  if (made) code = MPI_Start(&request);
  if (code == MPI_SUCCESS) {
    if (rank == 0) {
      fill(data, room, 1);
      MPI_Pready_range(0, PARTS - 1, request);
    }
    code = MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(comm);
  if (rank == 1) {
    CHECK(code != MPI_SUCCESS, "totals that differ went unnoticed");
    CHECK_ALL(data + PARTS * received_each, PARTS * sent_each, 0);
  }
  if (made && request != MPI_REQUEST_NULL) MPI_Request_free(&request);
  free(data);
}

CASE(error_totals_differ, .tags = "errors,beyond_stock", .ranks = 2) {
  return_errors();
  transfer_unequal(EACH + 1, EACH);
  transfer_unequal(EACH, EACH + 1);
  transfer_unequal(30000, EACH);

  Channel c = channel_of_pair(0, PARTS, EACH);
  MPI_Start(&c.request);
  if (c.sends) ready_all(&c, 3);
  finish_round(&c, 3);
  channel_free(&c);
}
