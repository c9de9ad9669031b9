#include "shape.h"

// Each unit of six elements lies in a row of nine integers, except where the kind says otherwise.
enum { ROW = 9 };

int shape_position(ShapeKind kind, int elements, int i) {
  static const int ragged[SHAPE_UNIT] = {6, 7, 8, 0, 2, 3}, nested[SHAPE_UNIT] = {0, 1, 3, 4, 7, 8};
  const int row = i / SHAPE_UNIT * ROW, column = i % SHAPE_UNIT;
  switch (kind) {
    case SHIFTED: return i + 3;
    case COLUMN: return 3 * i;
    case TILE: return row + 2 + column;
    case BACKWARDS: return 2 * (elements - 1 - i);
    case RAGGED: return row + ragged[column];
    case SPACED: return 2 * i;
    case NESTED: return row + nested[column];
    default: return i;
  }
}

static MPI_Datatype ragged_type(int units, MPI_Datatype element) {
  enum { BLOCKS = 4 };
  static const int length[BLOCKS] = {3, 1, 0, 2}, offset[BLOCKS] = {6, 0, 1, 2};
  int *lengths = allocate(BLOCKS * units, sizeof(int)),
      *offsets = allocate(BLOCKS * units, sizeof(int));
  for (int i = 0; i < BLOCKS * units; i++) {
    lengths[i] = length[i % BLOCKS];
    offsets[i] = i / BLOCKS * ROW + offset[i % BLOCKS];
  }
  MPI_Datatype type;
  MPI_Type_indexed(BLOCKS * units, lengths, offsets, element, &type);
  free(lengths);
  free(offsets);
  return type;
}

static MPI_Datatype nested_type(MPI_Datatype element, MPI_Aint width) {
  MPI_Datatype pairs, type;
  MPI_Type_vector(2, 2, 3, element, &pairs);
  MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 7 * width},
                         (MPI_Datatype[]){pairs, element}, &type);
  MPI_Type_free(&pairs);
  return type;
}

Shape shape_make(ShapeKind kind, int elements) { return shape_of(MPI_INT, kind, elements); }

Shape shape_of(MPI_Datatype element, ShapeKind kind, int elements) {
  int width;
  MPI_Type_size(element, &width);
  const int units = elements / SHAPE_UNIT;
  Shape shape = {.kind = kind, .type = element, .count = 1, .elements = elements};
  CHECK(kind == PLAIN || (units > 0 && elements % SHAPE_UNIT == 0), "no shape has %d elements",
        elements);
  switch (kind) {
    case SHIFTED:
      MPI_Type_create_indexed_block(1, elements, (int[]){3}, element, &shape.type);
      break;
    case COLUMN: MPI_Type_vector(elements, 1, 3, element, &shape.type); break;
    case TILE:
      MPI_Type_create_subarray(2, (int[]){units, ROW}, (int[]){units, SHAPE_UNIT}, (int[]){0, 2},
                               MPI_ORDER_C, element, &shape.type);
      break;
    case BACKWARDS:
      MPI_Type_vector(elements, 1, -2, element, &shape.type);
      shape.start = 2 * (elements - 1);
      break;
    case RAGGED: shape.type = ragged_type(units, element); break;
    case SPACED:
      MPI_Type_create_resized(element, 0, 2 * (MPI_Aint)width, &shape.type);
      shape.count = elements;
      break;
    case NESTED:
      shape.type = nested_type(element, width);
      shape.count = units;
      break;
    default: shape.count = elements;
  }
  if (kind != PLAIN) MPI_Type_commit(&shape.type);
  shape.position = allocate(elements, sizeof(int));
  for (int i = 0; i < elements; i++) shape.position[i] = shape_position(kind, elements, i);
  return shape;
}

void shape_free(Shape* shape) {
  if (shape->kind != PLAIN) MPI_Type_free(&shape->type);
  free(shape->position);
}

static void lay_out(const Shape* shape, int* buffer, int first, int step) {
  fill_with(buffer, SHAPE_SPREAD * shape->elements, GAP);
  for (int i = 0; i < shape->elements; i++) buffer[shape->position[i]] = first + i * step;
}

void shape_fill(const Shape* shape, int* buffer, int first) { lay_out(shape, buffer, first, 1); }

void check_shape(const char* file, int line, const Shape* shape, const int* buffer, int first,
                 int step) {
  const int span = SHAPE_SPREAD * shape->elements;
  int* want = allocate(span, sizeof(int));
  lay_out(shape, want, first, step);
  for (int i = 0; i < span; i++) {
    if (buffer[i] != want[i]) {
      fail(file, line, "integer %d of %d is %d, expected %d", i, span, buffer[i], want[i]);
    }
  }
  free(want);
}
