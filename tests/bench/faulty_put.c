// Loaded into the benchmark, this makes a library that fails in the way that FAULT names.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Only 256-byte puts fail, so that the other cases show that the driver carries on.
int MPI_Put(const void* origin, int count, MPI_Datatype type, int rank, MPI_Aint where,
            int target_count, MPI_Datatype target_type, MPI_Win window) {
  const char* fault = getenv("FAULT");
  if (count == 32 && fault != NULL) {
    if (strcmp(fault, "crash") == 0) _exit(EXIT_FAILURE);
    while (strcmp(fault, "hang") == 0) pause();
    target_count = --count;
  }
  return PMPI_Put(origin, count, type, rank, where, target_count, target_type, window);
}
