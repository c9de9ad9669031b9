// Moves a little data by message and by window, checks it, and says whether Godwit carried any.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static unsigned long long counted_by_godwit(void) {
  int level = 0, variables = 0;
  MPI_T_pvar_session session;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
  MPI_T_pvar_session_create(&session);
  MPI_T_pvar_get_num(&variables);
  unsigned long long sum = 0;
  for (int index = 0; index < variables; ++index) {
    char name[128];
    int length = sizeof name, count = 0;
    unsigned long long value = 0;
    MPI_T_pvar_handle handle;
    if (MPI_T_pvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                            NULL, NULL) != MPI_SUCCESS ||
        strncmp(name, "godwit_", strlen("godwit_")) != 0) {
      continue;
    }
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_read(session, handle, &value);
    sum += value;
  }
  MPI_T_pvar_session_free(&session);
  return sum;
}

int main(void) {
  int rank = 0, size = 0, received = -1, exposed[4] = {-1};
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &received, 1, MPI_INT, previous, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);

  MPI_Win window;
  MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  if (received != previous || exposed[0] != previous) MPI_Abort(MPI_COMM_WORLD, 1);

  printf("rank %d ran on %s\n", rank, counted_by_godwit() > 0 ? "Godwit" : "stock components");
  MPI_T_finalize();
  MPI_Finalize();
  return 0;
}
