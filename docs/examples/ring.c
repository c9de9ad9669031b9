// Each rank puts its number into its right neighbour's window. Nothing here is Godwit's own, but
// memory from MPI_Alloc_mem lets Godwit turn the put into a plain store.
//
//   mpicc ring.c -o ring && godwit exec mpirun -n 2 ./ring
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank;
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  int* inbox;
  MPI_Win window;
  MPI_Alloc_mem(sizeof *inbox, MPI_INFO_NULL, &inbox);
  *inbox = -1;
  MPI_Win_create(inbox, sizeof *inbox, sizeof *inbox, MPI_INFO_NULL, MPI_COMM_WORLD, &window);

  MPI_Win_fence(0, window);
  MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  const int received = *inbox;
  printf("rank %d received %d\n", rank, received);

  MPI_Win_free(&window);
  MPI_Free_mem(inbox);
  MPI_Finalize();
  return received != (rank + size - 1) % size;
}
