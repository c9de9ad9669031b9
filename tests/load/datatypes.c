#include "load.h"
#include "shape.h"
#include "window.h"

// A ragged shape has a block for every two elements.
LOAD_CASE(blocks_in_a_datatype, 10000000) {
  const int elements = (int)(2 * count / SHAPE_UNIT * SHAPE_UNIT);
  const long span = (long)SHAPE_SPREAD * elements;
  Shape shape = shape_make(RAGGED, elements);
  Window w = window_open(comm, CREATE_MALLOC, span * (long)sizeof(int), MPI_INFO_NULL);
  int* dense = allocate(elements, sizeof(int));
  fill(dense, elements, 0);
  fill_with(w.base, span, GAP);
  epoch_open(&w, LOCK_SHARED);
  MPI_Put(dense, elements, MPI_INT, next, 0, 1, shape.type, w.win);
  MPI_Win_flush(next, w.win);
  MPI_Accumulate(dense, elements, MPI_INT, next, 0, 1, shape.type, MPI_SUM, w.win);
  epoch_close(&w, LOCK_SHARED);
  CHECK_SHAPE(&shape, w.base, 0, 2);

  MPI_Sendrecv(w.base, 1, shape.type, next, 0, dense, elements, MPI_INT, next, 0, comm,
               MPI_STATUS_IGNORE);
  for (int i = 0; i < elements; i++) CHECK_EQ(dense[i], 2 * i);
  note_peak();
  free(dense);
  window_close(&w);
  shape_free(&shape);
}
