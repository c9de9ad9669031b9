// The life of a request: starting, completing, cancelling, freeing and failing.
#include "p2p.h"
#include "shape.h"

enum { MOST = 80000 };
static int out[MOST], in[MOST];

static bool cancel(MPI_Request* request) {
  int cancelled;
  MPI_Status status;
  MPI_Cancel(request);
  MPI_Wait(request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled;
}

CASE(cancel_unmatched_receives, .tags = "representative") {
  MPI_Request request;
  MPI_Status status;
  for (int kind = 0; kind < 4; kind++) {
    MPI_Irecv(in, 1, MPI_INT, kind & 1 ? MPI_ANY_SOURCE : previous, kind & 2 ? MPI_ANY_TAG : 0,
              comm, &request);
    CHECK(cancel(&request), "a receive that nothing matches was not cancelled");
  }
  MPI_Recv_init(in, 1, MPI_INT, previous, 0, comm, &request);
  MPI_Start(&request);
  CHECK(cancel(&request), "a persistent receive was not cancelled");
  MPI_Barrier(comm);
  MPI_Start(&request);
  MPI_Send(&rank, 1, MPI_INT, next, 0, comm);
  MPI_Wait(&request, &status);
  CHECK_STATUS(&status, previous, 0, 1);
  CHECK_EQ(in[0], previous);
  MPI_Request_free(&request);
}

// The receive either takes its message or leaves it for the next, and says which.
CASE(cancel_races_with_the_message, .ranks = 2) {
  for (int round = 0; round < 24; round++) {
    const int count = round % 4 < 2 ? 1 : MOST;
    MPI_Request request;
    fill(out, count, round);
    MPI_Barrier(comm);
    if (rank == 0) {
      MPI_Send(out, count, MPI_INT, 1, 0, comm);
      continue;
    }
    in[0] = -1;
    MPI_Irecv(in, count, MPI_INT, 0, 0, comm, &request);
    nap(round % 2);
    if (round % 3) MPI_Request_get_status(request, &(int){0}, MPI_STATUS_IGNORE);
    if (cancel(&request)) {
      CHECK_EQ(in[0], -1);
      MPI_Recv(in, count, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    }
    CHECK_FILLED(in, count, round);
  }
}

CASE(cancel_of_a_received_send_fails) {
  MPI_Request request;
  MPI_Isend(&rank, 1, MPI_INT, next, 0, comm, &request);
  MPI_Recv(in, 1, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
  MPI_Barrier(comm);
  CHECK(!cancel(&request), "a message was both received and cancelled");
}

// The communicator and the datatype go too, while the transfers are still to come.
CASE(freeing_active_requests) {
  for (int count = 6; count <= MOST / SHAPE_SPREAD; count *= 60) {
    MPI_Request request;
    MPI_Comm copy;
    Shape column = shape_make(COLUMN, count);
    MPI_Comm_dup(comm, &copy);
    shape_fill(&column, out, rank);
    MPI_Issend(out, 1, column.type, next, 0, copy, &request);
    MPI_Request_free(&request);
    shape_free(&column);
    MPI_Barrier(comm);
    MPI_Irecv(in, count, MPI_INT, previous, 0, copy, &request);
    MPI_Comm_free(&copy);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_FILLED(in, count, previous);
    MPI_Barrier(comm);
  }

  // A freed receive keeps its place in the order of matching.
  static int abandoned;
  MPI_Request request;
  MPI_Irecv(&abandoned, 1, MPI_INT, previous, 0, comm, &request);
  MPI_Request_free(&request);
  MPI_Send(&(int){1}, 1, MPI_INT, next, 0, comm);
  MPI_Sendrecv(&(int){2}, 1, MPI_INT, next, 0, in, 1, MPI_INT, previous, 0, comm,
               MPI_STATUS_IGNORE);
  CHECK_EQ(in[0], 2);
}

CASE(startall_mixes_kinds, .tags = "representative,beyond_stock") {
  enum { EACH = 6000, SUM = 2 * READY, REQUESTS };
  int round_sum, round = 0;
  MPI_Request requests[REQUESTS];
  MPI_Status statuses[REQUESTS];
  attach_buffer(4, EACH);
  for (Mode mode = 0; mode < READY; mode++) {
    MPI_Recv_init(in + mode * EACH, EACH, MPI_INT, previous, MPI_ANY_TAG, comm,
                  &requests[2 * mode]);
    persistent_send[mode](out + mode * EACH, EACH, MPI_INT, next, mode, comm,
                          &requests[2 * mode + 1]);
  }
  MPI_Allreduce_init(&round, &round_sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[SUM]);
  for (; round < 4; round++) {
    fill(out, READY * EACH, 10 * round + rank);
    MPI_Startall(REQUESTS, requests);
    MPI_Waitall(REQUESTS, requests, statuses);
    CHECK_FILLED(in, READY * EACH, 10 * round + previous);
    CHECK_EQ(round_sum, round * size);
    for (Mode mode = 0; mode < READY; mode++)
      CHECK_STATUS(&statuses[2 * mode], previous, mode, EACH);
  }
  MPI_Wait(&requests[0], statuses);  // An inactive request has the empty status.
  CHECK_STATUS(statuses, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
  for (int i = 0; i < REQUESTS; i++) MPI_Request_free(&requests[i]);
  detach_buffer();
}

enum { PENDING = 8 };

static int complete_some(int way, MPI_Request* requests, int* indices, MPI_Status* statuses) {
  int count = 1;
  switch (way) {
    case 0: MPI_Waitany(PENDING, requests, indices, statuses); break;
    case 1: MPI_Testany(PENDING, requests, indices, &count, statuses); break;
    case 2: MPI_Waitsome(PENDING, requests, &count, indices, statuses); break;
    case 3: MPI_Testsome(PENDING, requests, &count, indices, statuses); break;
    default:
      MPI_Testall(PENDING, requests, &count, statuses);
      fill(indices, PENDING, 0);
      count *= PENDING;
  }
  return count;
}

CASE(every_way_to_complete) {
  for (int way = 0; way < 5; way++) {
    int indices[PENDING], seen[PENDING] = {0};
    MPI_Request requests[PENDING];
    MPI_Status statuses[PENDING];
    for (int i = 0; i < PENDING; i++)
      MPI_Irecv(&in[i], 1, MPI_INT, previous, i, comm, &requests[i]);
    for (int i = PENDING - 1; i >= 0; i--) MPI_Send(&(int){way + i}, 1, MPI_INT, next, i, comm);
    for (int left = PENDING; left > 0;) {
      const int count = complete_some(way, requests, indices, statuses);
      for (int i = 0; i < count; i++, left--) {
        CHECK_STATUS(&statuses[i], previous, indices[i], 1);
        seen[indices[i]]++;
      }
    }
    CHECK_ALL(seen, PENDING, 1);
    CHECK_FILLED(in, PENDING, way);
  }
}

typedef enum { BY_RECV, BY_IRECV, BY_MRECV, POSTED_FIRST, INTO_COLUMN, WAYS } Way;

static int receive_truncated(Way way, int room) {
  MPI_Request request;
  MPI_Message message;
  if (way == POSTED_FIRST) MPI_Irecv(in, room, MPI_INT, 0, 0, comm, &request);
  MPI_Barrier(comm);
  if (way == BY_RECV) return MPI_Recv(in, room, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  if (way == BY_MRECV) {
    MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE);
    return MPI_Mrecv(in, room, MPI_INT, &message, MPI_STATUS_IGNORE);
  }
  if (way == BY_IRECV) {
    MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Irecv(in, room, MPI_INT, 0, 0, comm, &request);
  } else if (way == INTO_COLUMN) {
    MPI_Datatype column;
    MPI_Type_vector(room / 2, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(in, 1, column, 0, 0, comm, &request);
    MPI_Type_free(&column);
  }
  return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(truncation_stays_in_the_buffer, .tags = "errors,beyond_stock", .ranks = 2) {
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  fill(out, MOST, 1);
  for (int count = 8; count <= MOST; count *= 100) {
    for (int i = 0; i < 2 * WAYS; i++) {
      int room = i < WAYS ? count / 2 : 0, following = 0;
      set_step("way %d, %d integers into %d", i % WAYS, count, room);
      if (rank == 0) {
        MPI_Barrier(comm);
        CHECK_CLASS(MPI_Send(out, count, MPI_INT, 1, 0, comm), MPI_SUCCESS);
        MPI_Send(&count, 1, MPI_INT, 1, 0, comm);
        continue;
      }
      fill_with(in, count, 0);
      CHECK_CLASS(receive_truncated(i % WAYS, room), MPI_ERR_TRUNCATE);
      CHECK_CLASS(MPI_Recv(&following, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
      CHECK_EQ(following, count);
      CHECK_ALL(in + room, count - room, 0);
    }
  }
}

CASE(truncation_is_reported_in_status, .tags = "errors") {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Irecv(in, 2, MPI_INT, previous, 0, comm, &requests[0]);
  MPI_Irecv(in + 2, 1, MPI_INT, previous, 0, comm, &requests[1]);
  for (int i = 0; i < 2; i++) MPI_Send(out, 2, MPI_INT, next, 0, comm);
  for (int done = 0; !done;) MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE);
  CHECK_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
  CHECK_CLASS(statuses[0].MPI_ERROR, MPI_SUCCESS);
  CHECK_CLASS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
}
