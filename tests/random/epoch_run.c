#include "epoch.h"

static long load(const Memory* m, const void* buffer, int i) {
  return m->width == sizeof(int) ? ((const int*)buffer)[i] : ((const long*)buffer)[i];
}

static void store(const Memory* m, void* buffer, int i, long value) {
  if (m->width == sizeof(int)) {
    ((int*)buffer)[i] = (int)value;
  } else {
    ((long*)buffer)[i] = value;
  }
}

Memory* memory_open(void) {
  Memory* m = allocate(1, sizeof *m);
  const bool wide = one_in(2);
  m->element = wide ? MPI_LONG : MPI_INT;
  m->width = wide ? sizeof(long) : sizeof(int);
  m->length = one_in(12) ? 70000 : one_in(2) ? 6000 : 200;
  m->model = allocate((size_t)size * m->length, sizeof(long));
  Flavor flavor = draw(FLAVORS);
  for (int tried = 0; !flavor_applies(comm, flavor); flavor = (flavor + 1) % FLAVORS) {
    CHECK(++tried < FLAVORS, "no flavour applies");
  }
  m->window = window_open(comm, flavor, (MPI_Aint)m->length * m->width, MPI_INFO_NULL);
  return m;
}

void memory_close(Memory* memory) {
  window_close(&memory->window);
  free(memory->model);
  free(memory);
}

// The operands and, after them, the results of one of this rank's accesses.
typedef struct {
  char *operands, *results;
} Buffers;

static void call(const Memory* m, const Access* a, const Buffers* b, MPI_Request* request) {
  Shape o = shape_of(m->element, a->origin_shape, a->elements);
  Shape t = shape_of(m->element, a->target_shape, a->elements);
  Shape r = shape_of(m->element, a->result_shape, a->elements);
  const MPI_Aint at = m->window.first[a->target] + (MPI_Aint)(a->offset + t.start) * m->width;
  char *out = b->operands + o.start * m->width, *in = b->results + r.start * m->width;
  MPI_Win win = m->window.win;
  const int to = a->target;
  if (a->call == FETCH_AND_OP) {
    MPI_Fetch_and_op(out, in, m->element, to, at, a->op, win);
  } else if (a->call == SWAP) {
    store(m, out, 1, a->compare);
    MPI_Compare_and_swap(out, out + m->width, in, m->element, to, at, win);
  } else if (a->call == INCREMENT) {
    MPI_Get(in, r.count, r.type, to, at, t.count, t.type, win);
    MPI_Win_flush(to, win);
    for (int i = 0; i < a->elements; i++) store(m, out, i, load(m, out, i) + load(m, in, i));
    MPI_Put(out, o.count, o.type, to, at, t.count, t.type, win);
    MPI_Win_flush(to, win);
  } else if (a->call == PUT) {
    request ? MPI_Rput(out, o.count, o.type, to, at, t.count, t.type, win, request)
            : MPI_Put(out, o.count, o.type, to, at, t.count, t.type, win);
  } else if (a->call == GET) {
    request ? MPI_Rget(in, r.count, r.type, to, at, t.count, t.type, win, request)
            : MPI_Get(in, r.count, r.type, to, at, t.count, t.type, win);
  } else if (a->call == ACCUMULATE) {
    request ? MPI_Raccumulate(out, o.count, o.type, to, at, t.count, t.type, a->op, win, request)
            : MPI_Accumulate(out, o.count, o.type, to, at, t.count, t.type, a->op, win);
  } else if (request) {
    MPI_Rget_accumulate(out, o.count, o.type, in, r.count, r.type, to, at, t.count, t.type, a->op,
                        win, request);
  } else {
    MPI_Get_accumulate(out, o.count, o.type, in, r.count, r.type, to, at, t.count, t.type, a->op,
                       win);
  }
  shape_free(&o);
  shape_free(&t);
  shape_free(&r);
}

// Once an access is locally complete its results are due, and its buffers are spoilt and freed.
static void retire(const Memory* m, const Access* a, Buffers* b) {
  if (!b->operands) return;
  for (int i = 0; a->expected && i < a->elements; i++) {
    const long got = load(m, b->results, shape_position(a->result_shape, a->elements, i));
    CHECK(got == a->expected[i],
          "call %d fetched %ld, not %ld, as element %d of %d at %d of rank %d (shapes %d to %d)",
          a->call, got, a->expected[i], i, a->elements, a->offset, a->target, a->target_shape,
          a->result_shape);
  }
  explicit_bzero(b->operands, b->results - b->operands);
  free(b->operands);
  free(a->expected);
  b->operands = NULL;
}

static void issue(const Memory* m, const Access* a, Buffers* b) {
  const size_t bytes = (size_t)SHAPE_SPREAD * a->elements * m->width;
  MPI_Request request = MPI_REQUEST_NULL;
  b->operands = allocate(2, bytes);
  b->results = b->operands + bytes;
  for (int i = 0; i < a->elements; i++) {
    store(m, b->operands, shape_position(a->origin_shape, a->elements, i), operand(a, i));
  }
  if (a->flush_first)
    a->salt % 4 ? MPI_Win_flush(a->target, m->window.win) : MPI_Win_flush_all(m->window.win);
  call(m, a, b, a->completion == BY_REQUEST ? &request : NULL);
  if (a->completion == BY_LOCAL_FLUSH) MPI_Win_flush_local(a->target, m->window.win);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (a->completion != LATER) retire(m, a, b);
}

enum { EVERY_TARGET = -1 };

static void issue_all(const Memory* m, const Epoch* e, int target, Buffers* buffers) {
  for (int i = 0; i < e->count; i++) {
    const Access* a = &e->accesses[i];
    if (a->origin == rank && (target == EVERY_TARGET || a->target == target))
      issue(m, a, &buffers[i]);
  }
}

static MPI_Group partners(const Epoch* e, bool as_origin) {
  int members[MAX_RANKS], count = 0;
  bool listed[MAX_RANKS] = {0};
  for (const Access* a = e->accesses; a < e->accesses + e->count; a++) {
    const int other = as_origin ? a->target : a->origin;
    if ((as_origin ? a->origin : a->target) != rank || listed[other]) continue;
    listed[other] = true;
    members[count++] = other;
  }
  MPI_Group all, some;
  MPI_Comm_group(comm, &all);
  MPI_Group_incl(all, count, members, &some);
  MPI_Group_free(&all);
  return some;
}

static void run_passive(const Memory* m, const Epoch* e, Buffers* buffers) {
  MPI_Win win = m->window.win;
  MPI_Barrier(comm);
  if (rank == e->sleeper) nap(1);
  if (e->locks_all[rank]) {
    MPI_Win_lock_all(0, win);
    issue_all(m, e, EVERY_TARGET, buffers);
    MPI_Win_unlock_all(win);
  }
  for (int target = 0; !e->locks_all[rank] && target < size; target++) {
    MPI_Win_lock(e->exclusive[rank][target] ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, win);
    issue_all(m, e, target, buffers);
    MPI_Win_unlock(target, win);
  }
  for (int i = 0; i < e->count; i++) retire(m, &e->accesses[i], &buffers[i]);
  MPI_Barrier(comm);
}

static void run_active(const Memory* m, const Epoch* e, Buffers* buffers) {
  MPI_Win win = m->window.win;
  if (e->sync == FENCE) {
    MPI_Win_fence(e->count % 2 ? MPI_MODE_NOPRECEDE : 0, win);
  } else {
    MPI_Group origins = partners(e, false), targets = partners(e, true);
    MPI_Win_post(origins, 0, win);
    MPI_Win_start(targets, 0, win);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
  }
  if (rank == e->sleeper) nap(1);
  issue_all(m, e, EVERY_TARGET, buffers);
  e->sync == FENCE ? MPI_Win_fence(MPI_MODE_NOSUCCEED, win) : MPI_Win_complete(win);
  for (int i = 0; i < e->count; i++) retire(m, &e->accesses[i], &buffers[i]);
  if (e->sync == POST_START) MPI_Win_wait(win);
}

void run_epoch(Memory* memory) {
  static Epoch epoch;
  Buffers buffers[MOST_ACCESSES] = {0};
  plan_epoch(memory, &epoch);
  set_step("epoch of kind %d on flavour %d, %d-byte elements", epoch.sync, memory->window.flavor,
           memory->width);
  (epoch.sync == LOCK_ALL ? run_passive : run_active)(memory, &epoch, buffers);
  const long* want = memory->model + (long)rank * memory->length;
  for (int i = 0; i < memory->length; i++) {
    const long got = load(memory, memory->window.base, i);
    CHECK(got == want[i], "element %d of the window is %ld, not %ld", i, got, want[i]);
  }
}
