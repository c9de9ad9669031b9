// Starts and ends MPI three times. Each start makes new QPs, so an address from an earlier one
// reaches nobody; and no barrier precedes the end, so the last message must be seen out.
#include <mpi.h>
#include <stdio.h>

int main(void) {
  for (int round = 0; round < 3; round++) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "openib", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    int rank, value = round;
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) value += 100;
    MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    if (value != round + 100) {
      fprintf(stderr, "round %d brought %d\n", round, value);
      return 1;
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
  }
  return 0;
}
