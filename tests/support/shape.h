// Derived datatypes of integers, each with its element positions worked out without MPI.
#pragma once

#include "harness.h"

typedef enum {
  PLAIN,      ///< MPI_INT itself.
  SHIFTED,    ///< Dense, with a lower bound above zero.
  COLUMN,     ///< A vector of single elements.
  TILE,       ///< A subarray.
  BACKWARDS,  ///< A vector with a negative stride.
  RAGGED,     ///< Indexed blocks of several lengths, out of order, one of them empty.
  SPACED,     ///< A resized integer, repeated by the count.
  NESTED,     ///< A structure that holds a vector, repeated by the count.
  SHAPE_KINDS
} ShapeKind;

enum {
  SHAPE_UNIT = 6,    ///< Unless PLAIN, a shape has a positive multiple of this many elements,
  SHAPE_SPREAD = 3,  ///< and it lies in a buffer of this many integers for each element.
  GAP = -7,          ///< What the rest of that buffer holds.
};

typedef struct {
  ShapeKind kind;
  MPI_Datatype type;
  int count;
  int start;  ///< MPI is given the address of the buffer's integer number `start`.
  int elements;
  int* position;  ///< Where in the buffer each element is.
} Shape;

Shape shape_make(ShapeKind kind, int elements);
/// The same with another element type; the checks below are for MPI_INT only.
Shape shape_of(MPI_Datatype element, ShapeKind kind, int elements);
int shape_position(ShapeKind kind, int elements, int i);
void shape_free(Shape* shape);
/// Writes first, first + 1, ... to the elements, and GAP to the rest of the buffer.
void shape_fill(const Shape* shape, int* buffer, int first);

/// The elements are first, first + step, ..., and the rest of the buffer is GAP.
#define CHECK_SHAPE(shape, buffer, first, step) \
  check_shape(__FILE__, __LINE__, shape, buffer, first, step)
void check_shape(const char* file, int line, const Shape* shape, const int* buffer, int first,
                 int step);
