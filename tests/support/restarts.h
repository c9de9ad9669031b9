// For programs that start and end MPI several times, and so cannot use the harness.
#pragma once

#include <mpi.h>
#include <stdbool.h>

// The program's own: runs in each session, on all ranks, and returns whether its data was right.
bool run_session(MPI_Comm comm, int round);
