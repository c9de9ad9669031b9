// Derived datatypes at the origin, at the target and for the result.
#include "shape.h"
#include "window.h"

enum { PAIRS = SHAPE_KINDS * SHAPE_KINDS };

typedef struct {
  Shape origin, target, result;
  int *out, *got, *fetched;
  long offset;  // In the window.
} Exchange;

static Exchange prepare(int pair, int elements, long offset) {
  const int span = SHAPE_SPREAD * elements;
  const ShapeKind origin = pair / SHAPE_KINDS, target = pair % SHAPE_KINDS;
  Exchange e = {shape_make(origin, elements), shape_make(target, elements),
                shape_make((origin + target + 1) % SHAPE_KINDS, elements),
                allocate(3 * span, sizeof(int)), .offset = offset};
  e.got = e.out + span;
  e.fetched = e.got + span;
  shape_fill(&e.origin, e.out, 100);
  fill_with(e.got, 2 * span, GAP);
  return e;
}

static void issue(const Window* w, const Exchange* e, int phase) {
  const Shape *o = &e->origin, *t = &e->target, *r = &e->result;
  const MPI_Aint at = int_at(w, next, e->offset + t->start);
  const int* out = e->out + o->start;
  if (phase == 0) {
    MPI_Put(out, o->count, o->type, next, at, t->count, t->type, w->win);
  } else if (phase == 1) {
    MPI_Accumulate(out, o->count, o->type, next, at, t->count, t->type, MPI_SUM, w->win);
    MPI_Get_accumulate(out, o->count, o->type, e->fetched + r->start, r->count, r->type, next, at,
                       t->count, t->type, MPI_SUM, w->win);
  } else {
    MPI_Get(e->got + o->start, o->count, o->type, next, at, t->count, t->type, w->win);
  }
}

// Puts, accumulates twice and gets, with every `stride`-th pair of shapes.
static void exchange_shapes(const Window* w, int elements, int first, int stride) {
  const long span = SHAPE_SPREAD * elements;
  Exchange all[PAIRS];
  int count = 0, *mine = w->base;
  for (int pair = first; pair < PAIRS; pair += stride, count++) {
    all[count] = prepare(pair, elements, count * span);
  }
  fill_with(mine, count * span, GAP);
  epoch_open(w, LOCK_SHARED);
  for (int phase = 0; phase < 3; phase++) {
    for (int i = 0; i < count; i++) issue(w, &all[i], phase);
    MPI_Win_flush(next, w->win);
  }
  epoch_close(w, LOCK_SHARED);
  for (int i = 0; i < count; i++) {
    Exchange* e = &all[i];
    const int pair = first + i * stride;
    set_step("origin shape %d, target shape %d", pair / SHAPE_KINDS, pair % SHAPE_KINDS);
    CHECK_SHAPE(&e->target, mine + e->offset, 300, 3);
    CHECK_SHAPE(&e->result, e->fetched, 200, 2);
    CHECK_SHAPE(&e->origin, e->got, 300, 3);
    shape_free(&e->origin);
    shape_free(&e->target);
    shape_free(&e->result);
    free(e->out);
  }
}

enum { FEW = 12, MANY = 18000 };

WINDOW_CASE(every_pair_of_shapes, sizeof(int[PAIRS][SHAPE_SPREAD][FEW]), .tags = "datatypes") {
  exchange_shapes(w, FEW, 0, 1);
}

// Longer than any one message, so the layout is cut into pieces.
WINDOW_CASE(long_shapes, sizeof(int[3][SHAPE_SPREAD][MANY]), .tags = "datatypes,beyond_stock",
            .ranks = 2) {
  exchange_shapes(w, MANY, 2 + 3 * (int)w->flavor, 21);
}

static MPI_Datatype absolute(double* data, int count) {
  MPI_Aint address;
  MPI_Datatype type;
  MPI_Get_address(data, &address);
  MPI_Type_create_hindexed_block(1, count, &address, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  return type;
}

WINDOW_CASE(addresses_from_bottom, sizeof(double[6]), .tags = "datatypes") {
  enum { N = 6 };
  static double source[N] = {1, 2, 3, 4, 5, 6}, result[N];
  MPI_Datatype from = absolute(source, N), into = absolute(result, N);
  const MPI_Aint at = w->first[next];
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w->win);
  MPI_Put(MPI_BOTTOM, 1, from, next, at, N, MPI_DOUBLE, w->win);
  MPI_Win_flush(next, w->win);
  MPI_Accumulate(MPI_BOTTOM, 1, from, next, at, N, MPI_DOUBLE, MPI_SUM, w->win);
  MPI_Get_accumulate(MPI_BOTTOM, 1, from, MPI_BOTTOM, 1, into, next, at, N, MPI_DOUBLE, MPI_SUM,
                     w->win);
  MPI_Win_flush(next, w->win);
  for (int i = 0; i < N; i++) CHECK_EQ(result[i], 2 * source[i]);
  MPI_Get(MPI_BOTTOM, 1, into, next, at, N, MPI_DOUBLE, w->win);
  MPI_Win_unlock(next, w->win);
  for (int i = 0; i < N; i++) CHECK_EQ(result[i], 3 * source[i]);
  MPI_Type_free(&from);
  MPI_Type_free(&into);
}

typedef struct {
  char letter;
  double number;
  short pair[2];
} Record;

enum { RECORDS = 9 };

WINDOW_CASE(structures_keep_their_padding, sizeof(Record[RECORDS]), .tags = "datatypes") {
  Record out[RECORDS], *mine = w->base;
  MPI_Datatype type;
  MPI_Type_create_struct(
      3, (int[]){1, 1, 2},
      (MPI_Aint[]){offsetof(Record, letter), offsetof(Record, number), offsetof(Record, pair)},
      (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &type);
  MPI_Type_commit(&type);
  memset(out, 0x55, sizeof out);
  for (int i = 0; i < RECORDS; i++) out[i].number = 100 * rank + i;
  epoch_open(w, FENCE);
  MPI_Put(out, RECORDS, type, next, w->first[next], RECORDS, type, w->win);
  MPI_Type_free(&type);
  epoch_close(w, FENCE);
  for (int i = 0; i < RECORDS; i++) {
    CHECK_EQ(mine[i].letter, 0x55);
    CHECK_EQ(mine[i].number, 100 * previous + i);
    CHECK_EQ(mine[i].pair[1], 0x5555);
    CHECK_EQ(((char*)&mine[i])[1], 0);
  }
}

enum { TYPES = 40, ROW = 8 };

// Each datatype is freed while its operation is pending, and the next takes over its address.
WINDOW_CASE(datatype_for_each_operation, sizeof(int[TYPES][ROW]), .tags = "datatypes") {
  const int out[2] = {11, 22};
  int got[TYPES][2], (*mine)[ROW] = w->base;
  epoch_open(w, LOCK_ALL);
  for (int i = 0; i < TYPES; i++) {
    const MPI_Aint at = int_at(w, next, i * ROW);
    MPI_Datatype type;
    MPI_Type_create_indexed_block(2, 1, (int[]){i % 3, 4 + i % 4}, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Accumulate(out, 2, MPI_INT, next, at, 1, type, MPI_REPLACE, w->win);
    MPI_Get_accumulate(NULL, 0, MPI_INT, got[i], 2, MPI_INT, next, at, 1, type, MPI_NO_OP, w->win);
    MPI_Type_free(&type);
  }
  epoch_close(w, LOCK_ALL);
  for (int i = 0; i < TYPES; i++) {
    CHECK(got[i][0] == 11 && got[i][1] == 22, "operation %d read %d, %d", i, got[i][0], got[i][1]);
    for (int j = 0; j < ROW; j++) CHECK_EQ(mine[i][j], j == i % 3 ? 11 : j == 4 + i % 4 ? 22 : 0);
  }
}

// Only the bytes that a datatype touches must lie in the window, whatever its bounds say.
WINDOW_CASE(extent_beyond_the_window, sizeof(int[3]), .tags = "datatypes,beyond_stock") {
  const int out[2] = {5, 6};
  int* mine = w->base;
  MPI_Datatype wide;
  MPI_Type_create_resized(MPI_INT, -64, 2 * sizeof(int), &wide);
  MPI_Type_commit(&wide);
  epoch_open(w, LOCK_SHARED);
  MPI_Put(out, 2, MPI_INT, next, w->first[next], 2, wide, w->win);
  epoch_close(w, LOCK_SHARED);
  CHECK(mine[0] == 5 && mine[1] == 0 && mine[2] == 6, "got %d %d %d", mine[0], mine[1], mine[2]);
  MPI_Type_free(&wide);
}
