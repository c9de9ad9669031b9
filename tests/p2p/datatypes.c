// Derived datatypes on either side.
#include "p2p.h"
#include "shape.h"

static void pass_shapes(int to, int from, int elements, int stride) {
  const int span = SHAPE_SPREAD * elements;
  int *out = allocate(2 * span, sizeof(int)), *in = out + span;
  for (int pair = 0; pair < SHAPE_KINDS * SHAPE_KINDS; pair += stride) {
    Shape sent = shape_make(pair / SHAPE_KINDS, elements);
    Shape received = shape_make(pair % SHAPE_KINDS, elements);
    MPI_Request request;
    MPI_Status status;
    set_step("shape %d to %d, %d elements", pair / SHAPE_KINDS, pair % SHAPE_KINDS, elements);
    shape_fill(&sent, out, rank + pair);
    fill_with(in, span, GAP);
    attach_buffer(1, elements);
    immediate_send[pair % 3](out + sent.start, sent.count, sent.type, to, 0, comm, &request);
    MPI_Recv(in + received.start, received.count, received.type, from, 0, comm, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    detach_buffer();
    CHECK_EQ(count_of(&status, received.type), received.count);
    CHECK_SHAPE(&received, in, from + pair, 1);
    shape_free(&sent);
    shape_free(&received);
  }
  free(out);
}

CASE(every_pair_of_shapes, .tags = "datatypes") {
  pass_shapes(next, previous, 6, 1);
  pass_shapes(next, previous, 1500, 1);
}

CASE(long_shapes, .tags = "datatypes,representative") { pass_shapes(next, previous, 48000, 5); }

CASE(shapes_to_self, .tags = "datatypes,beyond_stock") {
  pass_shapes(rank, rank, 6, 1);
  pass_shapes(rank, rank, 12000, 5);
}

// The message ends in the middle of the receiver's datatype.
CASE(short_message_into_a_shape, .tags = "datatypes") {
  for (int elements = 12; elements <= 48000; elements *= 60) {
    const int sent = elements - 5;
    int *out = allocate(elements, sizeof(int)),
        *in = allocate(SHAPE_SPREAD * elements, sizeof(int));
    int received;
    Shape shape = shape_make(NESTED, elements);
    MPI_Status status;
    fill(out, sent, 3);
    fill_with(in, SHAPE_SPREAD * elements, GAP);
    MPI_Sendrecv(out, sent, MPI_INT, next, 0, in, shape.count, shape.type, previous, 0, comm,
                 &status);
    MPI_Get_elements(&status, shape.type, &received);
    CHECK_EQ(received, sent);
    CHECK_EQ(count_of(&status, shape.type), MPI_UNDEFINED);
    for (int i = 0; i < elements; i++) CHECK_EQ(in[shape.position[i]], i < sent ? 3 + i : GAP);
    shape_free(&shape);
    free(out);
    free(in);
  }
}

// Elements of 12 bytes with padding, which no fragment size divides.
CASE(padded_predefined_type, .tags = "datatypes") {
  enum { N = 9001 };
  static struct {
    double value;
    int index, padding;
  } out[N], in[N];
  for (int i = 0; i < N; i++) out[i].value = out[i].index = out[i].padding = i + 1;
  for (int count = 1; count <= N; count += N - 1) {
    MPI_Sendrecv(out, count, MPI_DOUBLE_INT, next, 0, in, count, MPI_DOUBLE_INT, previous, 0, comm,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) {
      CHECK(in[i].value == i + 1 && in[i].index == i + 1 && !in[i].padding, "element %d", i);
    }
  }
}

CASE(addresses_from_bottom_and_packed, .tags = "datatypes") {
  static double number;
  char letters[3] = {'a', 'b', (char)('c' + rank)}, packed[64];
  int position = 0;
  MPI_Aint addresses[2];
  MPI_Datatype both;
  number = rank + 0.5;
  MPI_Get_address(letters, &addresses[0]);
  MPI_Get_address(&number, &addresses[1]);
  MPI_Type_create_struct(2, (int[]){3, 1}, addresses, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE},
                         &both);
  MPI_Type_commit(&both);
  MPI_Sendrecv(MPI_BOTTOM, 1, both, next, 0, packed, sizeof packed, MPI_PACKED, previous, 0, comm,
               MPI_STATUS_IGNORE);
  MPI_Unpack(packed, sizeof packed, &position, MPI_BOTTOM, 1, both, comm);
  CHECK(letters[2] == 'c' + previous && number == previous + 0.5, "unpacked the wrong data");
  MPI_Sendrecv(packed, position, MPI_PACKED, next, 0, MPI_BOTTOM, 1, both, previous, 0, comm,
               MPI_STATUS_IGNORE);
  CHECK_EQ(2 * number, 2 * ((previous + size - 1) % size) + 1);
  MPI_Type_free(&both);
}

CASE(datatype_of_no_bytes, .tags = "datatypes") {
  MPI_Datatype empty;
  MPI_Status status;
  MPI_Type_contiguous(0, MPI_INT, &empty);
  MPI_Type_commit(&empty);
  MPI_Sendrecv(NULL, 5, empty, next, 4, NULL, 3, empty, previous, 4, comm, &status);
  CHECK_STATUS(&status, previous, 4, 0);
  MPI_Type_free(&empty);
}

CASE(matched_receive_into_a_shape, .tags = "datatypes") {
  for (int elements = 12; elements <= 48000; elements *= 60) {
    int *out = allocate(elements, sizeof(int)),
        *in = allocate(SHAPE_SPREAD * elements, sizeof(int));
    Shape shape = shape_make(RAGGED, elements);
    MPI_Request request;
    MPI_Message message;
    fill(out, elements, rank);
    fill_with(in, SHAPE_SPREAD * elements, GAP);
    MPI_Isend(out, elements, MPI_INT, next, 0, comm, &request);
    MPI_Mprobe(previous, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, shape.count, shape.type, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_SHAPE(&shape, in, previous, 1);
    shape_free(&shape);
    free(out);
    free(in);
  }
}
