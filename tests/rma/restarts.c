// Starts and ends MPI three times, with a window each time. Rings outlive an end, and directories
// and keys do not. Run it with the osc component named, so that no other can serve.
#include <mpi.h>
#include <stdio.h>

enum { MAX_RANKS = 64 };

static int wrong_values(MPI_Comm comm, int round) {
  int rank = 0;
  int size = 0;
  int slots[MAX_RANKS] = {0};
  MPI_Win win;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  MPI_Win_create(slots, sizeof slots, sizeof(int), MPI_INFO_NULL, comm, &win);
  const int value = 100 * round + rank;
  MPI_Win_fence(0, win);
  for (int target = 0; target < size; ++target) {
    MPI_Accumulate(&value, 1, MPI_INT, target, rank, 1, MPI_INT, MPI_SUM, win);
  }
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
  int wrong = 0;
  for (int origin = 0; origin < size; ++origin) wrong += slots[origin] != 100 * round + origin;
  return wrong;
}

int main(void) {
  for (int round = 1; round <= 3; ++round) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "restarts", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    if (wrong_values(comm, round) > 0) {
      fprintf(stderr, "wrong values in round %d\n", round);
      return 1;
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
  }
  return 0;
}
