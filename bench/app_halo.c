// A seven-point stencil on a periodic 3-D grid. Each step exchanges six faces, described by
// subarray datatypes, and then sweeps the block. The cells are integers, so the check is exact.
#include <stdint.h>
#include <stdlib.h>

#include "bench.h"

enum { AXES = 3, FACES = 2 * AXES, SIDE = 16, PADDED = SIDE + 2 };

enum { BY_MESSAGES, BY_LOOPS };

typedef uint64_t Plane[PADDED][PADDED];

// Of all cells, and of all cells with the signs of a chessboard.
typedef struct {
  uint64_t plain;
  uint64_t alternating;
} Sums;

static MPI_Comm grid;
static int neighbours[FACES];
static MPI_Datatype borders[FACES];
static MPI_Datatype ghosts[FACES];
static Plane* cells;
static Plane* next;
static Sums initial;

static MPI_Datatype layer(int axis, int position) {
  const int sizes[AXES] = {PADDED, PADDED, PADDED};
  int extents[AXES] = {SIDE, SIDE, SIDE};
  int starts[AXES] = {1, 1, 1};
  extents[axis] = 1;
  starts[axis] = position;
  MPI_Datatype type;
  MPI_Type_create_subarray(AXES, sizes, extents, starts, MPI_ORDER_C, MPI_UINT64_T, &type);
  MPI_Type_commit(&type);
  return type;
}

static void open_grid(const Case* self) {
  (void)self;
  int ranks[AXES] = {0};
  const int periodic[AXES] = {1, 1, 1};
  MPI_Dims_create(job.size, AXES, ranks);
  MPI_Cart_create(MPI_COMM_WORLD, AXES, ranks, periodic, 0, &grid);
  for (int face = 0; face < FACES; ++face) {
    const bool upper = face % 2 == 1;
    int opposite;
    MPI_Cart_shift(grid, face / 2, upper ? 1 : -1, &opposite, &neighbours[face]);
    borders[face] = layer(face / 2, upper ? SIDE : 1);
    ghosts[face] = layer(face / 2, upper ? SIDE + 1 : 0);
  }
  cells = allocate(PADDED * sizeof(Plane));
  next = allocate(PADDED * sizeof(Plane));
}

static Sums global_sums(void) {
  Sums sums = {0, 0};
  for (int z = 1; z <= SIDE; ++z) {
    for (int y = 1; y <= SIDE; ++y) {
      for (int x = 1; x <= SIDE; ++x) {
        sums.plain += cells[z][y][x];
        sums.alternating += (x + y + z) % 2 == 0 ? cells[z][y][x] : -cells[z][y][x];
      }
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, &sums, 2, MPI_UINT64_T, MPI_SUM, grid);
  return sums;
}

static void reset_grid(const Case* self) {
  (void)self;
  uint64_t random = (uint64_t)job.batch * job.size + job.rank;
  for (int z = 0; z < PADDED; ++z) {
    for (int y = 0; y < PADDED; ++y) {
      for (int x = 0; x < PADDED; ++x) {
        random = random * 6364136223846793005U + 1;
        cells[z][y][x] = random >> 16;
      }
    }
  }
  initial = global_sums();
}

static void exchange_faces(void) {
  MPI_Request requests[2 * FACES];
  for (int face = 0; face < FACES; ++face) {
    MPI_Irecv(cells, 1, ghosts[face], neighbours[face], face ^ 1, grid, &requests[face]);
  }
  for (int face = 0; face < FACES; ++face) {
    MPI_Isend(cells, 1, borders[face], neighbours[face], face, grid, &requests[FACES + face]);
  }
  MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
}

// What the exchange cannot beat: a rank copies its own faces by plain loops, and nothing crosses.
static void wrap_faces(void) {
  for (int i = 1; i <= SIDE; ++i) {
    for (int j = 1; j <= SIDE; ++j) {
      cells[0][i][j] = cells[SIDE][i][j];
      cells[SIDE + 1][i][j] = cells[1][i][j];
      cells[i][0][j] = cells[i][SIDE][j];
      cells[i][SIDE + 1][j] = cells[i][1][j];
      cells[i][j][0] = cells[i][j][SIDE];
      cells[i][j][SIDE + 1] = cells[i][j][1];
    }
  }
}

static void sweep(Plane* restrict from, Plane* restrict to) {
  for (int z = 1; z <= SIDE; ++z) {
    for (int y = 1; y <= SIDE; ++y) {
      for (int x = 1; x <= SIDE; ++x) {
        to[z][y][x] = from[z][y][x] + from[z][y][x - 1] + from[z][y][x + 1] + from[z][y - 1][x] +
                      from[z][y + 1][x] + from[z - 1][y][x] + from[z + 1][y][x];
      }
    }
  }
}

static void run_steps(const Case* self, long rounds) {
  for (long round = 0; round < rounds; ++round) {
    self->variant == BY_LOOPS ? wrap_faces() : exchange_faces();
    sweep(cells, next);
    Plane* const swept = next;
    next = cells;
    cells = swept;
  }
}

// A step multiplies one sum by 7 and the other by -5, modulo 2^64, only if every ghost is right.
static bool verify_grid(const Case* self, long rounds) {
  (void)self;
  Sums expected = initial;
  for (long round = 0; round < rounds; ++round) {
    expected.plain *= 7;
    expected.alternating *= (uint64_t)-5;
  }
  const Sums found = global_sums();
  return found.plain == expected.plain && found.alternating == expected.alternating;
}

static void close_grid(const Case* self) {
  (void)self;
  for (int face = 0; face < FACES; ++face) {
    MPI_Type_free(&borders[face]);
    MPI_Type_free(&ghosts[face]);
  }
  MPI_Comm_free(&grid);
  free(cells);
  free(next);
}

void add_halo_case(void) {
  static const Kernel kernel = {open_grid, reset_grid, run_steps, verify_grid, close_grid};
  add_case((Case){.kernel = &kernel, .seconds = 0.2, .steps = 1}, "app/halo");
  add_case((Case){.kernel = &kernel, .seconds = 0.1, .steps = 1, .variant = BY_LOOPS},
           "floor/halo");
}
