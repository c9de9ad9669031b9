// Messages stay within their communicator, however it was made.
#include <unistd.h>

#include "p2p.h"

CASE(self_and_reordered_ranks, .tags = "representative") {
  MPI_Comm some;
  MPI_Comm_split(comm, rank == 1, -rank, &some);
  exchange_with_all(some);
  exchange_with_all(MPI_COMM_SELF);
  MPI_Comm_free(&some);
}

// A rank sends as soon as it has the communicator, which may be before its peer has.
CASE(communicators_keep_messages_apart) {
  enum { COPIES = 6 };
  for (int round = 0; round < 3; round++) {
    int values[COPIES], got[COPIES];
    MPI_Comm copies[COPIES];
    MPI_Request requests[COPIES];
    fill(values, COPIES, 10 * round);
    for (int i = 0; i < COPIES; i++) {
      MPI_Comm_dup(comm, &copies[i]);
      MPI_Isend(&values[i], 1, MPI_INT, next, 0, copies[i], &requests[i]);
    }
    for (int i = COPIES - 1; i >= 0; i--) {
      MPI_Recv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
    }
    MPI_Waitall(COPIES, requests, MPI_STATUSES_IGNORE);
    CHECK_FILLED(got, COPIES, 10 * round);
    for (int i = 0; i < COPIES; i++) MPI_Comm_free(&copies[i]);
  }
}

CASE(communicator_assertions) {
  MPI_Info info;
  MPI_Comm copy;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_assert_allow_overtaking", "true");
  MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
  MPI_Comm_dup_with_info(comm, info, &copy);
  exchange_with_all(copy);
  MPI_Comm_free(&copy);
  MPI_Info_free(&info);
}

static void use_and_merge(MPI_Comm inter, bool high) {
  MPI_Comm merged;
  exchange_with_all(inter);
  MPI_Intercomm_merge(inter, high, &merged);
  exchange_with_all(merged);
  MPI_Comm_free(&merged);
}

CASE(inter_communicator, .min_ranks = 2) {
  MPI_Comm inter = even_odd_intercomm();
  use_and_merge(inter, rank % 2);
  MPI_Comm_free(&inter);
}

// Only some ranks hold the spare, so the local index of the session's communicator differs.
CASE(session_communicator, .tags = "sessions") {
  MPI_Session session;
  MPI_Comm spare = MPI_COMM_NULL, copy;
  if (rank % 2) MPI_Comm_dup(MPI_COMM_SELF, &spare);
  MPI_Comm members = session_comm(&session);
  exchange_with_all(members);
  MPI_Comm_dup(members, &copy);
  exchange_with_all(copy);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&members);
  MPI_Session_finalize(&session);
  if (rank % 2) MPI_Comm_free(&spare);
}

CASE(connect_and_accept, .tags = "connect", .min_ranks = 2) {
  char port[MPI_MAX_PORT_NAME];
  MPI_Comm half, inter;
  MPI_Comm_split(comm, rank % 2, rank, &half);
  if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
  MPI_Bcast(port, sizeof port, MPI_CHAR, 0, comm);
  (rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &inter);
  exchange_with_all(inter);
  MPI_Comm_disconnect(&inter);
  if (rank == 0) MPI_Close_port(port);
  MPI_Comm_free(&half);
}

// The children run this same case.
CASE(spawn_children, .tags = "spawn,on_request") {
  MPI_Comm inter;
  MPI_Comm_get_parent(&inter);
  const bool child = inter != MPI_COMM_NULL;
  if (!child) {
    char* arguments[] = {"--only=spawn_children", NULL};
    MPI_Comm_spawn(program_path(), arguments, 2, MPI_INFO_NULL, 0, comm, &inter,
                   MPI_ERRCODES_IGNORE);
  }
  exchange_with_all(comm);
  use_and_merge(inter, child);
  MPI_Comm_disconnect(&inter);
}

CASE(stock_collectives, .tags = "representative") {
  for (int count = 3; count <= 30000; count *= 100) {
    int *out = allocate(2 * size * count, sizeof(int)), *in = out + size * count;
    MPI_Request request;
    fill(out, count, rank);
    MPI_Bcast(out, count, MPI_INT, size - 1, comm);
    CHECK_FILLED(out, count, size - 1);
    fill_with(out, count, rank + 1);
    MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm);
    CHECK_ALL(in, count, size * (size + 1) / 2);
    MPI_Scan(out, in, count, MPI_INT, MPI_SUM, comm);
    CHECK_ALL(in, count, (rank + 1) * (rank + 2) / 2);
    fill(out, count, rank * count);
    MPI_Iallgather(out, count, MPI_INT, in, count, MPI_INT, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_FILLED(in, size * count, 0);
    for (int peer = 0; peer < size; peer++) fill(out + peer * count, count, peer + rank * count);
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, comm);
    CHECK_FILLED(in, size * count, rank);
    free(out);
  }
}

// Each rank writes every size-th integer, and reads the whole file back.
CASE(stock_collective_io, .tags = "io") {
  enum { EACH = 3000 };
  static int out[EACH], in[EACH * MAX_RANKS];
  char path[] = "/tmp/godwit-io-XXXXXX";
  MPI_Datatype every_nth;
  MPI_File file;
  if (rank == 0) CHECK_EQ(close(mkstemp(path)), 0);
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, comm);
  MPI_Type_vector(EACH, 1, size, MPI_INT, &every_nth);
  MPI_Type_commit(&every_nth);
  for (int i = 0; i < EACH; i++) out[i] = i * size + rank;
  CHECK_CLASS(
      MPI_File_open(comm, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file),
      MPI_SUCCESS);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, every_nth, "native",
                    MPI_INFO_NULL);
  MPI_File_write_all(file, out, EACH, MPI_INT, MPI_STATUS_IGNORE);
  MPI_Barrier(comm);
  MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  MPI_File_read_all(file, in, EACH * size, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  CHECK_FILLED(in, EACH * size, 0);
  MPI_Type_free(&every_nth);
}
