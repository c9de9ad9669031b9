// Starts and ends MPI three times, with a window each time. Rings outlive an end, and directories
// and keys do not. Run it with the osc component named, so that no other can serve.
#include "restarts.h"

enum { MAX_RANKS = 64 };

bool run_session(MPI_Comm comm, int round) {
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
  return wrong == 0;
}
