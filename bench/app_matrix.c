// C += A B on matrices spread over the ranks by rows of tiles, as in a chemistry code: a rank draws
// a task from a shared counter, gets two tiles, multiplies them and accumulates the product.
#include <stdint.h>
#include <string.h>

#include "window.h"

enum { TILE = 16, TILES = 8, ORDER = TILE * TILES, TASKS = TILES * TILES * TILES };
enum { COUNTER_WORDS = 16 };
typedef enum { A, B, C, MATRICES } Matrix;

static Window window;
static MPI_Datatype tile_type;

static int owner(int tile_row) { return tile_row % job.size; }
static size_t matrix_words(void) {
  return (size_t)((TILES + job.size - 1) / job.size) * TILE * ORDER;
}

static size_t index_of(Matrix matrix, int row, int column) {
  const size_t local_row = (size_t)(row / TILE / job.size) * TILE + row % TILE;
  return COUNTER_WORDS + matrix * matrix_words() + local_row * ORDER + column;
}

static double element(Matrix matrix, int row, int column) {
  if (matrix == C) return 0;
  return (row * (3 + (int)matrix) + column * 5 + row * column + job.batch) % 17;
}

static void open_matrices(const Case* self) {
  (void)self;
  window = open_locked_window(ALLOC_MEM, (COUNTER_WORDS + MATRICES * matrix_words()) * 8);
  tile_type = vector_of((Shape){TILE, TILE, ORDER});
}

static void reset_matrices(const Case* self) {
  (void)self;
  double* words = window.local;
  memset(words, 0, COUNTER_WORDS * sizeof *words);
  for (Matrix matrix = A; matrix < MATRICES; ++matrix) {
    for (int row = 0; row < ORDER; ++row) {
      for (int column = 0; owner(row / TILE) == job.rank && column < ORDER; ++column) {
        words[index_of(matrix, row, column)] = element(matrix, row, column);
      }
    }
  }
  MPI_Win_sync(window.handle);
}

static MPI_Aint tile_at(Matrix matrix, int i, int j) {
  return word_at(&window, owner(i), index_of(matrix, i * TILE, j * TILE));
}

static int64_t next_task(void) {
  const int64_t one = 1;
  int64_t task;
  MPI_Fetch_and_op(&one, &task, MPI_INT64_T, 0, word_at(&window, 0, 0), MPI_SUM, window.handle);
  MPI_Win_flush(0, window.handle);
  return task;
}

static void multiply_tiles(int i, int j, int k) {
  double a[TILE][TILE];
  double b[TILE][TILE];
  double c[TILE][TILE] = {{0}};
  MPI_Get(a, TILE * TILE, MPI_DOUBLE, owner(i), tile_at(A, i, k), 1, tile_type, window.handle);
  MPI_Get(b, TILE * TILE, MPI_DOUBLE, owner(k), tile_at(B, k, j), 1, tile_type, window.handle);
  MPI_Win_flush_local_all(window.handle);
  for (int row = 0; row < TILE; ++row) {
    for (int inner = 0; inner < TILE; ++inner) {
      for (int column = 0; column < TILE; ++column) {
        c[row][column] += a[row][inner] * b[inner][column];
      }
    }
  }
  MPI_Accumulate(c, TILE * TILE, MPI_DOUBLE, owner(i), tile_at(C, i, j), 1, tile_type, MPI_SUM,
                 window.handle);
  MPI_Win_flush_local(owner(i), window.handle);
}

static void run_products(const Case* self, long rounds) {
  (void)self;
  for (int64_t drawn; (drawn = next_task()) < rounds * TASKS;) {
    const int task = (int)(drawn % TASKS);
    multiply_tiles(task % TILES, task / TILES % TILES, task / (TILES * TILES));
  }
  MPI_Win_flush_all(window.handle);
}

// Freivalds' check: C x must equal A (B x), which takes no second product.
static bool verify_products(const Case* self, long rounds) {
  (void)self;
  const double* words = window.local;
  double bx[ORDER] = {0};
  MPI_Win_sync(window.handle);
  for (int row = 0; row < ORDER; ++row) {
    for (int column = 0; column < ORDER; ++column)
      bx[row] += element(B, row, column) * (column + 1);
  }
  for (int row = 0; row < ORDER; ++row) {
    double difference = 0;
    for (int column = 0; owner(row / TILE) == job.rank && column < ORDER; ++column) {
      difference += words[index_of(C, row, column)] * (column + 1) -
                    (double)rounds * element(A, row, column) * bx[column];
    }
    if (difference != 0) return false;
  }
  return true;
}

static void close_matrices(const Case* self) {
  (void)self;
  MPI_Type_free(&tile_type);
  close_locked_window(&window);
}

void add_matrix_case(void) {
  static const Kernel kernel = {open_matrices, reset_matrices, run_products, verify_products,
                                close_matrices};
  add_case((Case){.kernel = &kernel, .seconds = 0.2, .steps = 1}, "app/matrix");
}
