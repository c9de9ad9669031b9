// For one epoch each window is cut into zones, and a zone's role says which accesses are legal.
#include "epoch.h"

typedef enum {
  OWNED,        // One origin does anything, with a flush between accesses that conflict.
  READ_ONLY,    // Anybody reads.
  COMMUTATIVE,  // Anybody accumulates with one operation, so the order does not matter.
  LOCKED,       // Anybody who holds the exclusive lock increments.
  ROLES
} Role;

typedef struct {
  Role role;
  int owner, begin, end;
  MPI_Op op;
  // Of the owner's accesses since its last flush: the range that they cover, and the latest.
  int dirty_begin, dirty_end;
  bool mixed;
  Access pending;
} Zone;

enum { ZONES = 4, COMMUTATIVE_OPS = 7 };
static const MPI_Op ops[] = {MPI_SUM,  MPI_SUM, MPI_MAX,     MPI_MIN,     MPI_BXOR,
                             MPI_BAND, MPI_BOR, MPI_REPLACE, MPI_REPLACE, MPI_NO_OP};

// Small enough that no sum overflows.
long operand(const Access* access, int i) { return (access->salt + 7919L * i) % 65521 - 20000; }

static long apply(MPI_Op op, long old, long offer) {
  if (op == MPI_SUM) return old + offer;
  if (op == MPI_MAX) return old > offer ? old : offer;
  if (op == MPI_MIN) return old < offer ? old : offer;
  if (op == MPI_BXOR) return old ^ offer;
  if (op == MPI_BAND) return old & offer;
  if (op == MPI_BOR) return old | offer;
  return op == MPI_REPLACE ? offer : old;
}

static void draw_zones(const Memory* memory, const Epoch* epoch, Zone* zones) {
  for (int i = 0, begin = 0; i < ZONES; begin = zones[i++].end) {
    const int share = memory->length / ZONES;
    zones[i] = (Zone){.begin = begin, .end = memory->length};
    if (i < ZONES - 1) zones[i].end = (i + 1) * share - draw(share / 2);
    zones[i].role = one_in(3) ? OWNED : draw(epoch->sync == LOCK_ALL ? ROLES : LOCKED);
    zones[i].owner = draw(size);
    zones[i].op = ops[draw(COMMUTATIVE_OPS)];
  }
}

static void draw_call(const Zone* zone, Access* a) {
  a->origin = zone->role == OWNED ? zone->owner : draw(size);
  a->op = zone->op;
  if (zone->role == READ_ONLY) {
    a->call = GET;
  } else if (zone->role == LOCKED) {
    a->call = INCREMENT;
  } else if (zone->role == COMMUTATIVE) {
    a->call = ACCUMULATE + draw(3);
  } else {
    a->call = draw(INCREMENT);
    a->op = zone->pending.op && one_in(2) ? zone->pending.op : ops[draw(sizeof ops / sizeof *ops)];
  }
  if (a->call == ACCUMULATE && a->op == MPI_NO_OP) a->call = GET_ACCUMULATE;
  if (a->call == PUT || a->call == SWAP) a->op = MPI_REPLACE;
  if (a->call == GET) a->op = MPI_NO_OP;
  if (a->call == INCREMENT) a->op = MPI_SUM;
}

// Returns the number of elements that the access spans. Most start near the zone's beginning, so
// that they overlap.
static int draw_place(const Zone* zone, Access* a) {
  const int room = zone->end - zone->begin;
  a->elements = a->call == FETCH_AND_OP || a->call == SWAP ? 1 : draw_length(room);
  if (a->elements >= SHAPE_UNIT && a->call != INCREMENT && !one_in(3)) {
    a->elements -= a->elements % SHAPE_UNIT;
    a->origin_shape = draw_shape(a->elements);
    a->result_shape = draw_shape(a->elements);
    if (a->elements * SHAPE_SPREAD <= room) a->target_shape = draw_shape(a->elements);
  }
  const int span = a->elements * (a->target_shape == PLAIN ? 1 : SHAPE_SPREAD);
  a->offset = zone->begin + draw_length(room - span + 1) - 1;
  return span;
}

static bool accumulates(const Access* a) { return a->call >= ACCUMULATE && a->call < SWAP; }

static bool may_overlap(const Access* a, const Access* b) {
  if (accumulates(a) && accumulates(b)) return a->op == b->op;
  return a->call == b->call && a->call != PUT;
}

// Whether the owner may add this access, with a flush first if the epoch allows one.
static bool admit(const Epoch* epoch, Zone* zone, Access* a, int span) {
  const int begin = a->offset, end = begin + span;
  bool dirty = zone->dirty_begin < zone->dirty_end;
  const bool alike = !zone->mixed && may_overlap(a, &zone->pending);
  if (dirty && !alike && begin < zone->dirty_end && zone->dirty_begin < end) {
    if (epoch->sync != LOCK_ALL) return false;
    a->flush_first = true;
    dirty = false;
  }
  zone->mixed = dirty && !alike;
  zone->pending = *a;
  if (!dirty || begin < zone->dirty_begin) zone->dirty_begin = begin;
  if (!dirty || end > zone->dirty_end) zone->dirty_end = end;
  return true;
}

static void model(Memory* memory, const Zone* zone, Access* a) {
  long* cells = memory->model + (long)a->target * memory->length + a->offset;
  const bool determined = zone->role == OWNED || zone->role == READ_ONLY;
  if (a->origin == rank && determined && a->call != PUT && a->call != ACCUMULATE) {
    a->expected = allocate(a->elements, sizeof(long));
  }
  if (a->call == SWAP) a->compare = cells[0] + draw(2);
  for (int i = 0; i < a->elements; i++) {
    long* cell = &cells[shape_position(a->target_shape, a->elements, i)];
    if (a->expected) a->expected[i] = *cell;
    if (a->call != SWAP || a->compare == *cell) *cell = apply(a->op, *cell, operand(a, i));
  }
}

void plan_epoch(Memory* memory, Epoch* epoch) {
  static Zone zones[MAX_RANKS][ZONES];
  epoch->sync = one_in(2) ? LOCK_ALL : draw(2) ? FENCE : POST_START;
  epoch->sleeper = draw(8 * size);
  for (int i = 0; i < size; i++) {
    draw_zones(memory, epoch, zones[i]);
    epoch->locks_all[i] = one_in(2);
    for (int j = 0; j < size; j++) epoch->exclusive[i][j] = !epoch->locks_all[i] && one_in(2);
  }

  const int targets = 1 + draw(size), first_target = draw(size);
  epoch->count = 0;
  for (int tries = 1 + draw(MOST_ACCESSES); tries > 0; tries--) {
    Access a = {.target = (first_target + draw(targets)) % size};
    Zone* zone = &zones[a.target][draw(ZONES)];
    a.salt = draw(65521);
    draw_call(zone, &a);
    const int span = draw_place(zone, &a);
    if (a.call == INCREMENT && !epoch->exclusive[a.origin][a.target]) continue;
    if (zone->role == OWNED && !admit(epoch, zone, &a, span)) continue;
    if (epoch->sync == LOCK_ALL && one_in(4)) {
      a.completion = a.call < FETCH_AND_OP && one_in(2) ? BY_REQUEST : BY_LOCAL_FLUSH;
    }
    model(memory, zone, &a);
    epoch->accesses[epoch->count++] = a;
  }
}
