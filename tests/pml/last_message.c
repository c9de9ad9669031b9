// Each start of MPI makes new connections, so an address from an earlier one reaches nobody; and no
// barrier precedes the end, so the last message must be seen out.
#include "restarts.h"

bool run_session(MPI_Comm comm, int round) {
  int rank, value = round;
  MPI_Comm_rank(comm, &rank);
  if (rank == 0) value += 100;
  MPI_Bcast(&value, 1, MPI_INT, 0, comm);
  return value == round + 100;
}
