// Buffered sends: each completes once, and holds its space exactly as long as it must.
#include "p2p.h"

enum { MOST = 70003 };
static int data[MOST];

CASE(bsend_burst, .tags = "buffered,representative") {
  enum { MESSAGES = 2000, WORDS = 4 };
  attach_buffer(MESSAGES, WORDS);
  for (int i = 0; i < MESSAGES; i++) {
    const int count = i % (WORDS + 1);
    MPI_Request request = MPI_REQUEST_NULL;
    fill(data, count, 10 * i);
    if (i % 2) {
      MPI_Bsend(data, count, MPI_INT, next, 0, comm);
    } else {
      MPI_Ibsend(data, count, MPI_INT, next, 0, comm, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  for (int i = 0; i < MESSAGES; i++) {
    MPI_Status status;
    MPI_Recv(data, WORDS, MPI_INT, previous, 0, comm, &status);
    CHECK_STATUS(&status, previous, 0, i % (WORDS + 1));
    CHECK_FILLED(data, i % (WORDS + 1), 10 * i);
  }
  detach_buffer();
  check_no_message_is_left();
}

enum { FITTED = 3 };
static const int fitted[FITTED] = {40001, 3, MOST};

static void send_fitted(int round) {
  int total = 0, bytes;
  for (int i = 0; i < FITTED; i++) {
    MPI_Pack_size(fitted[i], MPI_INT, comm, &bytes);
    total += bytes + MPI_BSEND_OVERHEAD;
  }
  char *block = allocate(total + round, 1), *space = block + round, *returned;
  MPI_Buffer_attach(space, total);
  for (int i = 0; i < FITTED; i++) {
    fill(data, fitted[i], 1000 * round + i);
    MPI_Bsend(data, fitted[i], MPI_INT, 1, i, comm);
  }
  fill_with(data, MOST, 0);
  MPI_Barrier(comm);
  MPI_Buffer_detach(&returned, &bytes);
  CHECK(returned == space, "detach returned another address");
  CHECK_EQ(bytes, total);
  memset(space, 0xff, total);
  MPI_Barrier(comm);
  free(block);
}

static void receive_fitted(int round) {
  MPI_Barrier(comm);
  nap(10);  // The sender is probably inside MPI_Buffer_detach by now.
  for (int i = FITTED - 1; i >= 0; i--) {
    MPI_Recv(data, fitted[i], MPI_INT, 0, i, comm, MPI_STATUS_IGNORE);
    CHECK_FILLED(data, fitted[i], 1000 * round + i);
  }
  MPI_Barrier(comm);
}

// The buffer's alignment differs in each round.
CASE(bsend_exact_fit, .tags = "buffered", .ranks = 2) {
  for (int round = 0; round < 3; round++) (rank == 0 ? send_fitted : receive_fitted)(round);
}

// Each start copies the data of that moment, although the earlier messages are undelivered.
CASE(bsend_restart, .tags = "buffered,representative") {
  enum { ROUNDS = 5 };
  for (int count = 5; count <= MOST; count *= 100) {
    MPI_Request request;
    attach_buffer(ROUNDS, count);
    MPI_Bsend_init(data, count, MPI_INT, next, 0, comm, &request);
    for (int round = 0; round < ROUNDS; round++) {
      fill(data, count, round * MOST + 1);
      MPI_Start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Barrier(comm);
    for (int round = 0; round < ROUNDS; round++) {
      MPI_Recv(data, count, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
      CHECK_FILLED(data, count, round * MOST + 1);
    }
    detach_buffer();
  }
}

// The reply shows that the message was received, so its space is due to be free again.
CASE(bsend_space_is_reused, .tags = "buffered", .ranks = 2) {
  for (int count = 7; count <= MOST; count *= 100) {
    attach_buffer(1, count);
    for (int round = 0; round < 10; round++) {
      if (rank == round % 2) {
        fill(data, count, round);
        MPI_Bsend(data, count, MPI_INT, next, 0, comm);
      } else {
        MPI_Recv(data, count, MPI_INT, next, 0, comm, MPI_STATUS_IGNORE);
        CHECK_FILLED(data, count, round);
      }
    }
    detach_buffer();
  }
}

CASE(bsend_buffer_too_small, .tags = "buffered,errors,beyond_stock") {
  MPI_Request request;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  CHECK_CLASS(MPI_Bsend(data, MOST, MPI_INT, next, 0, comm), MPI_ERR_BUFFER);
  attach_buffer(1, MOST / 2);
  CHECK_CLASS(MPI_Bsend(data, MOST, MPI_INT, next, 0, comm), MPI_ERR_BUFFER);
  int code = MPI_Ibsend(data, MOST, MPI_INT, next, 0, comm, &request);
  if (code == MPI_SUCCESS) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_CLASS(code, MPI_ERR_BUFFER);

  MPI_Status status;
  fill(data, MOST / 2, 9);
  CHECK_CLASS(MPI_Bsend(data, MOST / 2, MPI_INT, next, 1, comm), MPI_SUCCESS);
  MPI_Recv(data, MOST, MPI_INT, previous, MPI_ANY_TAG, comm, &status);
  CHECK_STATUS(&status, previous, 1, MOST / 2);
  CHECK_FILLED(data, MOST / 2, 9);
  detach_buffer();
}
