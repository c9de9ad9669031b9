// The two sides cut and lay out the same data differently.
#include "channel.h"
#include "shape.h"

// After each sent partition, exactly the received ones that it completes have arrived.
static void transfer_unevenly(int total, int send_parts, int receive_parts) {
  const int parts = rank == 0 ? send_parts : receive_parts, sent_each = total / send_parts;
  Channel c = channel_of_pair(0, parts, total / parts);
  set_step("%d integers, %d partitions to %d", total, send_parts, receive_parts);
  MPI_Start(&c.request);
  for (int sent = send_parts - 1; sent >= 0; sent--) {
    if (c.sends) ready_one(&c, sent, total);
    for (int part = receive_parts - 1; !c.sends && part >= 0; part--) {
      if (part * c.each >= sent * sent_each) {
        await_one(&c, part, total);
      } else {
        CHECK(!has_arrived(&c, part), "partition %d arrived before all its data", part);
      }
    }
    MPI_Barrier(comm);
  }
  finish_round(&c, total);
  channel_free(&c);
}

CASE(uneven_partitions, .tags = "representative,beyond_stock", .ranks = 2) {
  static const int cuts[][2] = {{8, 2}, {2, 8}, {7, 3}, {3, 5}, {1, 6}, {4, 1}};
  for (int i = 0; i < 12; i++)
    transfer_unevenly(i < 6 ? 840 : 21000, cuts[i % 6][0], cuts[i % 6][1]);
}

// A partition is one shape, resized to fill its buffer; PLAIN ones are spaced out the same way.
static MPI_Request init_shaped(bool sends, const Shape* shape, int* buffer, int parts) {
  MPI_Datatype whole, spaced;
  MPI_Request request;
  MPI_Type_contiguous(shape->count, shape->type, &whole);
  MPI_Type_create_resized(whole, 0, (MPI_Aint)sizeof(int[SHAPE_SPREAD]) * shape->elements, &spaced);
  MPI_Type_commit(&spaced);
  buffer += shape->start;
  if (sends) {
    MPI_Psend_init(buffer, parts, 1, spaced, next, 0, comm, MPI_INFO_NULL, &request);
  } else {
    MPI_Precv_init(buffer, parts, 1, spaced, previous, 0, comm, MPI_INFO_NULL, &request);
  }
  MPI_Type_free(&whole);
  MPI_Type_free(&spaced);
  return request;
}

static void transfer_shapes(int pair, int total) {
  enum { SENT = 3, RECEIVED = 2 };
  Shape from = shape_make(pair / SHAPE_KINDS, total / SENT);
  Shape into = shape_make(pair % SHAPE_KINDS, total / RECEIVED);
  int *out = allocate(2 * SHAPE_SPREAD * total, sizeof(int)), *in = out + SHAPE_SPREAD * total;
  MPI_Request requests[2] = {init_shaped(true, &from, out, SENT)};
  requests[1] = init_shaped(false, &into, in, RECEIVED);
  set_step("shape %d to %d, %d integers", pair / SHAPE_KINDS, pair % SHAPE_KINDS, total);
  fill_with(in, SHAPE_SPREAD * total, GAP);
  for (int round = 0; round < 2; round++) {
    MPI_Startall(2, requests);
    for (int part = SENT - 1; part >= 0; part--) {
      shape_fill(&from, out + part * SHAPE_SPREAD * from.elements, round + part * from.elements);
      MPI_Pready(part, requests[0]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int part = 0; part < RECEIVED; part++) {
      CHECK_SHAPE(&into, in + part * SHAPE_SPREAD * into.elements, round + part * into.elements, 1);
    }
  }
  for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
  shape_free(&from);
  shape_free(&into);
  free(out);
}

CASE(every_pair_of_shapes, .tags = "datatypes,beyond_stock") {
  for (int pair = 0; pair < SHAPE_KINDS * SHAPE_KINDS; pair++) transfer_shapes(pair, 36);
}

CASE(long_shapes, .tags = "datatypes,beyond_stock") {
  for (int pair = 2; pair < SHAPE_KINDS * SHAPE_KINDS; pair += 11) transfer_shapes(pair, 72000);
}

// Each partition is several elements of a type with gaps, and the other side may be dense.
CASE(strided_and_dense_sides, .tags = "datatypes,representative,beyond_stock", .ranks = 2) {
  enum { PARTS = 4, EACH = 5, N = PARTS * EACH };
  static const int strides[][2] = {{2, 3}, {1, 2}, {3, 1}};
  for (int k = 0; k < 3; k++) {
    const int stride = strides[k][rank];
    int data[3 * N];
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    fill_with(data, 3 * N, GAP);
    if (rank == 0) {
      MPI_Psend_init(data, PARTS, EACH, spaced, 1, 0, comm, MPI_INFO_NULL, &request);
    } else {
      MPI_Precv_init(data, PARTS, EACH, spaced, 0, 0, comm, MPI_INFO_NULL, &request);
    }
    MPI_Start(&request);
    for (int i = 0; rank == 0 && i < N; i++) data[i * stride] = 500 + i;
    for (int part = PARTS - 1; rank == 0 && part >= 0; part--) MPI_Pready(part, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < N * stride; i++) CHECK_EQ(data[i], i % stride ? GAP : 500 + i / stride);
    MPI_Request_free(&request);
    MPI_Type_free(&spaced);
  }
}

CASE(buffers_from_alloc_mem, .ranks = 2) {
  enum { PARTS = 8, EACH = 4001 };
  for (int shareable = 1; shareable <= 3; shareable++) {  // One bit for each rank.
    int *block = NULL, *ordinary = allocate(PARTS * EACH + 1, sizeof(int));
    if (shareable >> rank & 1) MPI_Alloc_mem(sizeof(int[PARTS * EACH + 1]), MPI_INFO_NULL, &block);
    Channel c = {.data = (block ? block : ordinary) + 1, .parts = PARTS, .each = EACH};
    if (rank == 0) {
      MPI_Psend_init(c.data, PARTS, EACH, MPI_INT, 1, 0, comm, MPI_INFO_NULL, &c.request);
    } else {
      MPI_Precv_init(c.data, PARTS, EACH, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &c.request);
    }
    for (int round = 0; round < 2; round++) {
      MPI_Start(&c.request);
      for (int i = 0; i < PARTS; i++) (rank ? await_one : ready_one)(&c, i * 3 % PARTS, round + 1);
      finish_round(&c, round + 1);
    }
    MPI_Request_free(&c.request);
    if (block) MPI_Free_mem(block);
    free(ordinary);
  }
}
