// Partitioned transfers in one session, and again after MPI has been finalized and started anew.
#include "restarts.h"

enum { PARTS = 2, EACH = 20000 };

bool run_session(MPI_Comm comm, int round) {
  static int data[PARTS][EACH];
  MPI_Request request;
  int rank;
  MPI_Comm_rank(comm, &rank);
  if (rank == 0) {
    data[PARTS - 1][EACH - 1] = round;
    MPI_Psend_init(data, PARTS, EACH, MPI_INT, 1, 0, comm, MPI_INFO_NULL, &request);
  } else {
    MPI_Precv_init(data, PARTS, EACH, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request);
  }
  MPI_Start(&request);
  if (rank == 0) MPI_Pready_range(0, PARTS - 1, request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
  MPI_Barrier(comm);
  return data[PARTS - 1][EACH - 1] == round;
}
