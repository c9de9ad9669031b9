// Each send mode in each form, at each size, whichever side comes first.
#include "p2p.h"

enum { MOST = 70000, GUARD = -3 };
static const int counts[] = {0, 1, 300, 5000, MOST};
enum { COUNTS = sizeof counts / sizeof *counts };
static int out[MOST], in[MOST + 1];

typedef enum { BLOCKING, IMMEDIATE, PERSISTENT } Form;

static void send_in_form(Form form, Mode mode, int count) {
  MPI_Request request;
  if (form == BLOCKING) {
    blocking_send[mode](out, count, MPI_INT, next, mode, comm);
    return;
  }
  (form == IMMEDIATE ? immediate_send : persistent_send)[mode](out, count, MPI_INT, next, mode,
                                                               comm, &request);
  if (form == PERSISTENT) MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (form == PERSISTENT) MPI_Request_free(&request);
}

static void send_to_posted_receives(Form form) {
  attach_buffer(COUNTS, MOST);
  for (int i = 0; i < MODES * COUNTS; i++) {
    const Mode mode = i / COUNTS;
    const int count = counts[i % COUNTS];
    MPI_Request request;
    MPI_Status status;
    set_step("mode %d, %d integers", mode, count);
    fill(out, count, 100 * rank + i);
    in[count] = GUARD;
    MPI_Irecv(in, MOST, MPI_INT, previous, mode, comm, &request);
    if (mode == READY) MPI_Barrier(comm);
    send_in_form(form, mode, count);
    fill_with(out, count, 0);
    MPI_Wait(&request, &status);
    CHECK_STATUS(&status, previous, mode, count);
    CHECK_FILLED(in, count, 100 * previous + i);
    CHECK_EQ(in[count], GUARD);
  }
  detach_buffer();
}

CASE(blocking_sends, .tags = "representative") { send_to_posted_receives(BLOCKING); }
CASE(immediate_sends, .tags = "representative") { send_to_posted_receives(IMMEDIATE); }
CASE(persistent_sends, .tags = "representative") { send_to_posted_receives(PERSISTENT); }

CASE(sends_before_their_receives, .tags = "representative") {
  attach_buffer(COUNTS, MOST);
  for (int i = 0; i < READY * COUNTS; i++) {
    const Mode mode = i / COUNTS;
    const int count = counts[i % COUNTS];
    MPI_Request request;
    MPI_Status status;
    set_step("mode %d, %d integers", mode, count);
    fill(out, count, 100 * rank + i);
    immediate_send[mode](out, count, MPI_INT, next, i, comm, &request);
    MPI_Probe(previous, MPI_ANY_TAG, comm, &status);
    CHECK_STATUS(&status, previous, i, count);
    MPI_Recv(in, MOST, MPI_INT, previous, i, comm, &status);
    CHECK_STATUS(&status, previous, i, count);
    CHECK_FILLED(in, count, 100 * previous + i);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  detach_buffer();
}

CASE(synchronous_send_awaits_the_receive) {
  for (int i = 0; i < COUNTS; i++) {
    int done;
    MPI_Request request;
    MPI_Issend(out, counts[i], MPI_INT, next, 0, comm, &request);
    MPI_Probe(previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done, "a send of %d integers completed with no receive", counts[i]);
    MPI_Barrier(comm);
    MPI_Recv(in, MOST, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

enum { LARGEST = (1 << 21) + 1 };

static void pass_bytes(char* from, char* into, int bytes) {
  set_step("%d bytes", bytes);
  from += bytes % 5;
  into += 1 + bytes % 7;
  fill_bytes(from, bytes, rank + bytes);
  into[-1] = into[bytes] = 77;
  MPI_Sendrecv(from, bytes, MPI_BYTE, next, 0, into, bytes, MPI_BYTE, previous, 0, comm,
               MPI_STATUS_IGNORE);
  CHECK_BYTES(into, bytes, previous + bytes);
  CHECK(into[-1] == 77 && into[bytes] == 77, "a byte beside the buffer was written");
}

// Every size that might share a cache line with a header, and those around each power of two.
CASE(sizes_and_alignments) {
  char *from = allocate(LARGEST + 16, 1), *into = allocate(LARGEST + 16, 1);
  for (int bytes = 0; bytes < 128; bytes++) pass_bytes(from, into, bytes);
  for (int power = 128; power <= 1 << 17; power *= 2) {
    static const int offsets[] = {-64, -32, -16, -1, 0, 1};
    for (int i = 0; i < 6; i++) pass_bytes(from, into, power + offsets[i]);
  }
  pass_bytes(from, into, LARGEST);
  free(from);
  free(into);
}

CASE(buffers_from_alloc_mem) {
  for (int round = 0; round < 3; round++) {
    char *from, *into;
    MPI_Alloc_mem(LARGEST / 4 + 16, MPI_INFO_NULL, &from);
    MPI_Alloc_mem(LARGEST / 4 + 16, MPI_INFO_NULL, &into);
    pass_bytes(from, into, LARGEST / 4 - round);
    MPI_Free_mem(round % 2 ? from : into);
    MPI_Free_mem(round % 2 ? into : from);
  }
}

CASE(send_and_receive_in_one_call) {
  for (int i = 0; i < COUNTS; i++) {
    MPI_Status status;
    MPI_Request request;
    fill(out, counts[i], rank);
    MPI_Sendrecv_replace(out, counts[i], MPI_INT, next, 1, previous, 1, comm, &status);
    CHECK_STATUS(&status, previous, 1, counts[i]);
    MPI_Isendrecv(out, counts[i], MPI_INT, previous, 2, in, MOST, MPI_INT, next, 2, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_FILLED(out, counts[i], previous);
    CHECK_FILLED(in, counts[i], rank);
  }
}

CASE(null_process) {
  MPI_Status status;
  MPI_Request requests[2];
  MPI_Message message;
  MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &status);
  CHECK_STATUS(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
  MPI_Mprobe(MPI_PROC_NULL, 0, comm, &message, &status);
  MPI_Mrecv(in, 1, MPI_INT, &message, &status);
  CHECK_STATUS(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
  MPI_Send_init(out, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[0]);
  MPI_Recv_init(in, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[1]);
  MPI_Startall(2, requests);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

// The count of bytes exceeds both int and the most that one system call moves.
CASE(message_over_two_gibibytes, .tags = "huge", .ranks = 2) {
  const int count = (1 << 29) + 1001;
  int* data = allocate(count, sizeof(int));
  enum { STRIDE = 99991 };
  if (rank == 0) {
    for (int i = count - 1; i >= 0; i -= STRIDE) data[i] = i;
    MPI_Send(data, count, MPI_INT, 1, 0, comm);
  } else {
    MPI_Status status;
    MPI_Recv(data, count, MPI_INT, 0, 0, comm, &status);
    CHECK_STATUS(&status, 0, 0, count);
    for (int i = count - 1; i >= 0; i -= STRIDE) CHECK_EQ(data[i], i);
  }
  free(data);
}
