// Partitioned transfers whose sides differ in cut and stride, marked ready in any order.
#include "program.h"

enum { MOST_TRANSFERS = 6, SENDER = 0, RECEIVER = 1 };

typedef struct {
  int rank, parts, stride;
  int* buffer;
  MPI_Request request;
} End;

typedef struct {
  End ends[2];
  int tag, total, first;
  int shift, hop;  // The n-th partition to be ready is (shift + n * hop) modulo their number.
  int early;       // So many are ready before the epoch, and the rest after it.
} Transfer;

struct Partitions {
  int count, rounds;
  Transfer transfers[MOST_TRANSFERS];
};

static void initialise(Transfer* t, int side) {
  End* end = &t->ends[side];
  const int each = t->total / end->parts, peer = t->ends[1 - side].rank;
  MPI_Datatype type;
  end->buffer = allocate((size_t)t->total * end->stride, sizeof(int));
  fill_with(end->buffer, (long)t->total * end->stride, GAP);
  MPI_Type_create_resized(MPI_INT, 0, end->stride * (MPI_Aint)sizeof(int), &type);
  MPI_Type_commit(&type);
  if (side == SENDER) {
    MPI_Psend_init(end->buffer, end->parts, each, type, peer, t->tag, comm, MPI_INFO_NULL,
                   &end->request);
  } else {
    MPI_Precv_init(end->buffer, end->parts, each, type, peer, t->tag, comm, MPI_INFO_NULL,
                   &end->request);
  }
  MPI_Type_free(&type);
}

static void mark_ready(const Transfer* t, int from, int to) {
  const End* end = &t->ends[SENDER];
  const int each = t->total / end->parts;
  for (int n = from; end->rank == rank && n < to; n++) {
    const int part = (t->shift + n * t->hop) % end->parts;
    for (int i = part * each; i < (part + 1) * each; i++)
      end->buffer[i * end->stride] = t->first + i;
    MPI_Pready(part, end->request);
  }
}

static void start_round(Partitions* all) {
  MPI_Request requests[2 * MOST_TRANSFERS];
  int mine = 0;
  for (Transfer* t = all->transfers; t < all->transfers + all->count; t++) {
    for (int side = 0; side < 2; side++) {
      if (t->ends[side].rank == rank) requests[mine++] = t->ends[side].request;
    }
  }
  MPI_Startall(mine, requests);
  for (Transfer* t = all->transfers; t < all->transfers + all->count; t++) {
    t->first = draw(1000000);
    t->shift = draw(t->ends[SENDER].parts);
    t->hop = (const int[]){1, 1, 211, 1009}[draw(4)];  // Prime to any number of partitions.
    t->early = draw(t->ends[SENDER].parts + 1);
    mark_ready(t, 0, t->early);
  }
}

static void check_received(const Transfer* t, int from, int to) {
  const End* end = &t->ends[RECEIVER];
  for (int i = from * end->stride; i < to * end->stride; i++) {
    CHECK_EQ(end->buffer[i], i % end->stride ? GAP : t->first + i / end->stride);
  }
}

static void finish_round(Partitions* all) {
  for (Transfer* t = all->transfers; t < all->transfers + all->count; t++) {
    mark_ready(t, t->early, t->ends[SENDER].parts);
  }
  for (Transfer* t = all->transfers; t < all->transfers + all->count; t++) {
    End *out = &t->ends[SENDER], *in = &t->ends[RECEIVER];
    const int polled = draw(2 * in->parts), each = t->total / in->parts;
    set_step("%d integers from %d to %d, partitions %d to %d, strides %d to %d", t->total,
             out->rank, in->rank, out->parts, in->parts, out->stride, in->stride);
    if (in->rank == rank && polled < in->parts) {
      for (int arrived = 0; !arrived; sched_yield()) MPI_Parrived(in->request, polled, &arrived);
      check_received(t, polled * each, (polled + 1) * each);
    }
    if (out->rank == rank) {
      MPI_Wait(&out->request, MPI_STATUS_IGNORE);
      fill_with(out->buffer, (long)t->total * out->stride, 0);
    }
    if (in->rank == rank) {
      MPI_Wait(&in->request, MPI_STATUS_IGNORE);
      check_received(t, 0, t->total);
    }
  }
}

Partitions* partitions_begin(void) {
  Partitions* all = allocate(1, sizeof *all);
  set_step("starting partitions");
  all->count = 1 + draw(MOST_TRANSFERS);
  all->rounds = 1 + draw(3);
  for (Transfer* t = all->transfers; t < all->transfers + all->count; t++) {
    for (int side = 0; side < 2; side++) {
      t->ends[side].rank = draw(size);
      t->ends[side].parts = draw_length(200);
      t->ends[side].stride = one_in(3) ? 2 + draw(2) : 1;
    }
    const bool same_cut = one_in(2);
    if (same_cut) t->ends[RECEIVER].parts = t->ends[SENDER].parts;
    const int unit = t->ends[SENDER].parts * (same_cut ? 1 : t->ends[RECEIVER].parts);
    t->total = one_in(20) ? 0 : unit * draw_length(1 + 50000 / unit);
    t->tag = draw(2);
    for (int side = 0; side < 2; side++) {
      if (t->ends[side].rank == rank) initialise(t, side);
    }
  }
  start_round(all);
  return all;
}

void partitions_finish(Partitions* all) {
  for (int round = 0; round < all->rounds; round++) {
    if (round > 0) start_round(all);
    finish_round(all);
  }
  for (Transfer* t = all->transfers; t < all->transfers + all->count; t++) {
    for (End* end = t->ends; end < t->ends + 2; end++) {
      if (end->rank == rank) MPI_Request_free(&end->request);
      free(end->buffer);
    }
  }
  free(all);
}
