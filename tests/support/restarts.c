#include "restarts.h"

#include <stdio.h>
#include <unistd.h>

int main(void) {
  for (int round = 1; round <= 3; ++round) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    // PMIx 5.0's server drops a rank that disconnects from any fence that a faster one has begun,
    // which fails stock Open MPI too. An end can take a second, so this outwaits the slowest.
    if (round > 1) usleep(1500 * 1000);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "restarts", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    if (!run_session(comm, round)) {
      fprintf(stderr, "wrong data in session %d\n", round);
      return 1;
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
  }
  return 0;
}
