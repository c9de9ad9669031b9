// Partitioned transfers in one session, and again after MPI has been finalized and started anew.
#include <mpi.h>
#include <stdio.h>

enum { PARTS = 2, EACH = 20000 };

static int transfer_in_new_session(int value) {
  static int data[PARTS][EACH];
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Request request;
  int rank;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "godwit.part", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_rank(comm, &rank);

  if (rank == 0) {
    data[PARTS - 1][EACH - 1] = value;
    MPI_Psend_init(data, PARTS, EACH, MPI_INT, 1, 0, comm, MPI_INFO_NULL, &request);
  } else {
    MPI_Precv_init(data, PARTS, EACH, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request);
  }
  MPI_Start(&request);
  if (rank == 0) MPI_Pready_range(0, PARTS - 1, request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);

  MPI_Request_free(&request);
  MPI_Barrier(comm);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
  return data[PARTS - 1][EACH - 1];
}

int main(void) {
  for (int value = 1; value <= 2; value++) {
    if (transfer_in_new_session(value) != value) {
      fprintf(stderr, "wrong data in session %d\n", value);
      return 1;
    }
  }
  return 0;
}
