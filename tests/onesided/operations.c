// Every predefined operation on every type that it allows, against plain C arithmetic.
#include <complex.h>

#include "window.h"

typedef enum { SIGNED, UNSIGNED, REAL, COMPLEX, PAIR } Kind;

// The families of operations.
enum { ORDER = 1, ARITHMETIC = 2, LOGIC = 4, BITS = 8, LOCATION = 16, COPY = 32 };
enum { FLOATING = ORDER | ARITHMETIC, FORTRAN = FLOATING | BITS, INTEGER = FORTRAN | LOGIC };

typedef struct {
  MPI_Datatype type;
  Kind kind;
  int allows;
  Kind value_kind, index_kind;  // These and the rest describe a pair.
  int value_bytes, index_offset, index_bytes;
} Type;

static const Type types[] = {
    {MPI_SIGNED_CHAR, SIGNED, INTEGER},
    {MPI_SHORT, SIGNED, INTEGER},
    {MPI_INT, SIGNED, INTEGER},
    {MPI_LONG, SIGNED, INTEGER},
    {MPI_LONG_LONG, SIGNED, INTEGER},
    {MPI_INT8_T, SIGNED, INTEGER},
    {MPI_INT16_T, SIGNED, INTEGER},
    {MPI_INT32_T, SIGNED, INTEGER},
    {MPI_INT64_T, SIGNED, INTEGER},
    {MPI_UNSIGNED_CHAR, UNSIGNED, INTEGER},
    {MPI_UNSIGNED_SHORT, UNSIGNED, INTEGER},
    {MPI_UNSIGNED, UNSIGNED, INTEGER},
    {MPI_UNSIGNED_LONG, UNSIGNED, INTEGER},
    {MPI_UNSIGNED_LONG_LONG, UNSIGNED, INTEGER},
    {MPI_UINT8_T, UNSIGNED, INTEGER},
    {MPI_UINT16_T, UNSIGNED, INTEGER},
    {MPI_UINT32_T, UNSIGNED, INTEGER},
    {MPI_UINT64_T, UNSIGNED, INTEGER},
    {MPI_AINT, SIGNED, FORTRAN},
    {MPI_OFFSET, SIGNED, FORTRAN},
    {MPI_COUNT, SIGNED, FORTRAN},
    {MPI_INTEGER, SIGNED, FORTRAN},
    {MPI_INTEGER1, SIGNED, FORTRAN},
    {MPI_INTEGER2, SIGNED, FORTRAN},
    {MPI_INTEGER4, SIGNED, FORTRAN},
    {MPI_INTEGER8, SIGNED, FORTRAN},
    {MPI_BYTE, UNSIGNED, BITS},
    {MPI_CHAR, UNSIGNED, 0},
    {MPI_WCHAR, UNSIGNED, 0},
    {MPI_C_BOOL, UNSIGNED, LOGIC},
    {MPI_CXX_BOOL, UNSIGNED, LOGIC},
    {MPI_LOGICAL, UNSIGNED, LOGIC},
    {MPI_FLOAT, REAL, FLOATING},
    {MPI_DOUBLE, REAL, FLOATING},
    {MPI_LONG_DOUBLE, REAL, FLOATING},
    {MPI_REAL, REAL, FLOATING},
    {MPI_DOUBLE_PRECISION, REAL, FLOATING},
    {MPI_REAL4, REAL, FLOATING},
    {MPI_REAL8, REAL, FLOATING},
    {MPI_C_FLOAT_COMPLEX, COMPLEX, ARITHMETIC},
    {MPI_C_DOUBLE_COMPLEX, COMPLEX, ARITHMETIC},
    {MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, ARITHMETIC},
    {MPI_CXX_FLOAT_COMPLEX, COMPLEX, ARITHMETIC},
    {MPI_CXX_DOUBLE_COMPLEX, COMPLEX, ARITHMETIC},
    {MPI_COMPLEX, COMPLEX, ARITHMETIC},
    {MPI_DOUBLE_COMPLEX, COMPLEX, ARITHMETIC},
    {MPI_2INT, PAIR, LOCATION, SIGNED, SIGNED, 4, 4, 4},
    {MPI_SHORT_INT, PAIR, LOCATION, SIGNED, SIGNED, 2, 4, 4},
    {MPI_LONG_INT, PAIR, LOCATION, SIGNED, SIGNED, 8, 8, 4},
    {MPI_FLOAT_INT, PAIR, LOCATION, REAL, SIGNED, 4, 4, 4},
    {MPI_DOUBLE_INT, PAIR, LOCATION, REAL, SIGNED, 8, 8, 4},
    {MPI_LONG_DOUBLE_INT, PAIR, LOCATION, REAL, SIGNED, 16, 16, 4},
    {MPI_2INTEGER, PAIR, LOCATION, SIGNED, SIGNED, 4, 4, 4},
    {MPI_2REAL, PAIR, LOCATION, REAL, REAL, 4, 4, 4},
    {MPI_2DOUBLE_PRECISION, PAIR, LOCATION, REAL, REAL, 8, 8, 8},
};

typedef struct {
  MPI_Op op;
  const char* name;
  int family;
} Operation;

static const Operation operations[] = {
    {MPI_MAX, "max", ORDER},          {MPI_MIN, "min", ORDER},
    {MPI_SUM, "sum", ARITHMETIC},     {MPI_PROD, "prod", ARITHMETIC},
    {MPI_LAND, "land", LOGIC},        {MPI_LOR, "lor", LOGIC},
    {MPI_LXOR, "lxor", LOGIC},        {MPI_BAND, "band", BITS},
    {MPI_BOR, "bor", BITS},           {MPI_BXOR, "bxor", BITS},
    {MPI_MAXLOC, "maxloc", LOCATION}, {MPI_MINLOC, "minloc", LOCATION},
    {MPI_REPLACE, "replace", COPY},   {MPI_NO_OP, "no_op", COPY},
};

// The first element takes a Fetch_and_op, the second an Accumulate, and the rest two bulk calls.
enum { TYPES = sizeof types / sizeof *types, BULK = 19, N = 2 + 2 * BULK, SLOT = N * 32 };

// Holds any element exactly; a pair's index is the imaginary part.
typedef long double complex Value;

static long double load_scalar(Kind kind, int bytes, const void* from) {
  if (kind == REAL) {
    return bytes == 4 ? *(float*)from : bytes == 8 ? *(double*)from : *(long double*)from;
  }
  uint64_t bits = 0;
  const int unused = 64 - 8 * bytes;
  memcpy(&bits, from, bytes);
  return kind == UNSIGNED ? (long double)bits : (long double)((int64_t)(bits << unused) >> unused);
}

static uint64_t bits_of(long double value) {
  return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static void store_scalar(Kind kind, int bytes, void* to, long double value) {
  if (kind != REAL) {
    memcpy(to, &(uint64_t){bits_of(value)}, bytes);
  } else if (bytes == 4) {
    *(float*)to = (float)value;
  } else if (bytes == 8) {
    *(double*)to = (double)value;
  } else {
    *(long double*)to = value;
  }
}

static int extent_of(const Type* t) {
  MPI_Aint lower, extent;
  MPI_Type_get_extent(t->type, &lower, &extent);
  return (int)extent;
}

// Describes every type as a pair; a scalar has no index.
static Type as_pair(const Type* t) {
  const int extent = extent_of(t), half = extent / 2;
  if (t->kind == PAIR) return *t;
  if (t->kind == COMPLEX) return (Type){t->type, COMPLEX, t->allows, REAL, REAL, half, half, half};
  return (Type){t->type, t->kind, t->allows, t->kind, t->kind, extent, 0, 0};
}

static Value load(const Type* t, const char* from) {
  const long double index =
      t->index_bytes ? load_scalar(t->index_kind, t->index_bytes, from + t->index_offset) : 0;
  return load_scalar(t->value_kind, t->value_bytes, from) + index * I;
}

static void store(const Type* t, char* to, Value value) {
  store_scalar(t->value_kind, t->value_bytes, to, creall(value));
  if (t->index_bytes)
    store_scalar(t->index_kind, t->index_bytes, to + t->index_offset, cimagl(value));
}

// Small numbers of both signs, which as unsigned ones have their top bits set.
static Value sample(const Type* t, int i, int salt) {
  const int number = (i * (salt + 3) + salt * salt + 2) % 11 - 5;
  if (t->allows == LOGIC) return number > 0;
  return (float)number + (float)((i * 5 + salt) % 7) * I;
}

static uint64_t combine_integers(MPI_Op op, uint64_t a, uint64_t b) {
  if (op == MPI_SUM) return a + b;
  if (op == MPI_PROD) return a * b;
  if (op == MPI_LAND) return a && b;
  if (op == MPI_LOR) return a || b;
  if (op == MPI_LXOR) return !a != !b;
  return op == MPI_BAND ? a & b : op == MPI_BOR ? a | b : a ^ b;
}

static Value combine(const Type* t, MPI_Op op, Value old, Value offer) {
  if (op == MPI_NO_OP) return old;
  if (op == MPI_REPLACE) return offer;
  const bool highest = op == MPI_MAX || op == MPI_MAXLOC;
  if (highest || op == MPI_MIN || op == MPI_MINLOC) {
    if (creall(old) == creall(offer)) return cimagl(old) < cimagl(offer) ? old : offer;
    return (creall(old) > creall(offer)) == highest ? old : offer;
  }
  if (t->value_kind == REAL) return op == MPI_SUM ? old + offer : old * offer;
  const uint64_t bits = combine_integers(op, bits_of(creall(old)), bits_of(creall(offer)));
  return load_scalar(t->kind, t->value_bytes, &bits);
}

static void write_samples(const Type* t, char* to, int salt) {
  for (int i = 0, extent = extent_of(t); i < N; i++) store(t, to + i * extent, sample(t, i, salt));
}

static void issue(const Window* w, const Type* t, MPI_Op op, MPI_Aint at, const char* offers,
                  char* results) {
  const int extent = extent_of(t), last = (2 + BULK) * extent;
  MPI_Fetch_and_op(offers, results, t->type, next, at, op, w->win);
  MPI_Get_accumulate(offers + last, BULK, t->type, results + last, BULK, t->type, next, at + last,
                     BULK, t->type, op, w->win);
  if (op == MPI_NO_OP) return;
  MPI_Accumulate(offers + extent, 1, t->type, next, at + extent, 1, t->type, op, w->win);
  MPI_Accumulate(offers + 2 * extent, BULK, t->type, next, at + 2 * extent, BULK, t->type, op,
                 w->win);
}

static void verify(const Type* t, const Operation* operation, const char* before, const char* after,
                   const char* offers, const char* results) {
  char name[MPI_MAX_OBJECT_NAME];
  MPI_Type_get_name(t->type, name, &(int){0});
  set_step("%s of %s", operation->name, name);
  for (int i = 0, extent = extent_of(t); i < N; i++) {
    const Value old = load(t, before + i * extent), offer = load(t, offers + i * extent);
    const Value got = load(t, after + i * extent), want = combine(t, operation->op, old, offer);
    CHECK(got == want, "element %d: (%Lg, %Lg) and (%Lg, %Lg) gave (%Lg, %Lg)", i, creall(old),
          cimagl(old), creall(offer), cimagl(offer), creall(got), cimagl(got));
    if (i > 0 && i < 2 + BULK) continue;
    CHECK(load(t, results + i * extent) == old, "element %d was fetched wrongly", i);
  }
}

static void check_operations(const Window* w, bool pairs) {
  static _Alignas(32) char before[TYPES][SLOT], offers[TYPES][SLOT], results[TYPES][SLOT];
  char(*mine)[SLOT] = w->base;
  for (size_t o = 0; o < sizeof operations / sizeof *operations; o++) {
    const Operation* operation = &operations[o];
    Type chosen[TYPES];
    int count = 0;
    for (int i = 0; i < TYPES; i++) {
      const bool allowed = (types[i].allows | COPY) & operation->family;
      if (allowed && (types[i].kind == PAIR) == pairs) chosen[count++] = as_pair(&types[i]);
    }
    if (count == 0) continue;
    for (int i = 0; i < count; i++) {
      write_samples(&chosen[i], before[i], 1);
      write_samples(&chosen[i], offers[i], 4);
      memcpy(mine[i], before[i], SLOT);
    }
    epoch_open(w, LOCK_SHARED);
    for (int i = 0; i < count; i++) {
      issue(w, &chosen[i], operation->op, w->first[next] + i * SLOT, offers[i], results[i]);
    }
    epoch_close(w, LOCK_SHARED);
    for (int i = 0; i < count; i++) {
      verify(&chosen[i], operation, before[i], mine[i], offers[i], results[i]);
    }
  }
}

WINDOW_CASE(every_operation_and_type, TYPES* SLOT, .tags = "beyond_stock", .ranks = 2) {
  check_operations(w, false);
}

WINDOW_CASE(every_operation_on_pairs, TYPES* SLOT, .tags = "beyond_stock") {
  check_operations(w, true);
}

WINDOW_CASE(compare_and_swap_every_type, TYPES * 16) {
  uint64_t seen[TYPES][2] = {0};
  const uint64_t zero = 0, one = 1;
  memset(w->base, 0x5a, TYPES * 16);
  for (int i = 0; i < TYPES; i++) {
    if (types[i].allows & (BITS | LOGIC)) memset((char*)w->base + 16 * i, 0, extent_of(&types[i]));
  }
  epoch_open(w, LOCK_SHARED);
  for (int i = 0; i < TYPES; i++) {
    if (!(types[i].allows & (BITS | LOGIC))) continue;
    const MPI_Aint at = w->first[next] + 16 * i;
    MPI_Compare_and_swap(&one, &zero, &seen[i][0], types[i].type, next, at, w->win);
    MPI_Compare_and_swap(&zero, &zero, &seen[i][1], types[i].type, next, at, w->win);
  }
  epoch_close(w, LOCK_SHARED);
  for (int i = 0; i < TYPES; i++) {
    if (!(types[i].allows & (BITS | LOGIC))) continue;
    const char* mine = (char*)w->base + 16 * i;
    set_step("type number %d", i);
    CHECK_EQ(seen[i][0], 0);
    CHECK_EQ(seen[i][1], 1);
    CHECK_EQ(load_scalar(UNSIGNED, extent_of(&types[i]), mine), 1);
    CHECK_EQ(mine[extent_of(&types[i])], 0x5a);
  }
}

enum { CONTESTS = 5 };

// Element i is won by rank i % size.
WINDOW_CASE(maxloc_from_every_rank, CONTESTS * 16, .tags = "beyond_stock") {
  struct {
    double value;
    int index;
  } offers[CONTESTS], *best = w->base;
  for (int i = 0; i < CONTESTS; i++) {
    offers[i].value = i % size == rank ? 500 + i : 1 + rank;
    offers[i].index = 70000 + rank;
  }
  MPI_Win_fence(0, w->win);
  MPI_Accumulate(offers, CONTESTS, MPI_DOUBLE_INT, 0, w->first[0], CONTESTS, MPI_DOUBLE_INT,
                 MPI_MAXLOC, w->win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
  for (int i = 0; rank == 0 && i < CONTESTS; i++) {
    CHECK_EQ(best[i].value, 500 + i);
    CHECK_EQ(best[i].index, 70000 + i % size);
  }
}

// Elements may lie at any byte, and so across cache lines.
WINDOW_CASE(misaligned_elements, 256, .tags = "beyond_stock") {
  const long offers[3] = {5, 6, 7}, five = 5, nine = 9;
  long seen[2], mine[3];
  const int offset = 59;
  const MPI_Aint at = w->first[next] + offset;
  epoch_open(w, LOCK_SHARED);
  MPI_Accumulate(offers, 3, MPI_LONG, next, at, 3, MPI_LONG, MPI_SUM, w->win);
  MPI_Win_flush(next, w->win);
  MPI_Compare_and_swap(&nine, &five, &seen[0], MPI_LONG, next, at, w->win);
  MPI_Win_flush(next, w->win);
  MPI_Fetch_and_op(&five, &seen[1], MPI_LONG, next, at, MPI_SUM, w->win);
  epoch_close(w, LOCK_SHARED);
  memcpy(mine, (char*)w->base + offset, sizeof mine);
  CHECK_EQ(seen[0], 5);
  CHECK_EQ(seen[1], 9);
  CHECK_EQ(mine[0], 14);
  CHECK_EQ(mine[2], 7);
}
