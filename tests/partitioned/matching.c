// Which requests pair up, on which communicators, and what their set-up may not disturb.
#include "channel.h"

enum { PARTS = 3, EACH = 7, N = PARTS * EACH };

CASE(requests_pair_in_order_of_initialisation, .tags = "representative", .ranks = 2) {
  enum { REQUESTS = 4 };
  Channel channels[REQUESTS];
  for (int i = 0; i < REQUESTS; i++) channels[i] = channel_of_pair(9, PARTS, EACH);
  for (int round = 0; round < 2; round++) {
    for (int step = 0; step < REQUESTS; step++) {
      const int i = rank == 0 ? REQUESTS - 1 - step : (step + round + 1) % REQUESTS;
      MPI_Start(&channels[i].request);
      if (rank == 0) ready_all(&channels[i], 1000 * round + 100 * i);
    }
    for (int i = 0; i < REQUESTS; i++) finish_round(&channels[i], 1000 * round + 100 * i);
  }
  for (int i = 0; i < REQUESTS; i++) channel_free(&channels[i]);
}

// The receives are made in the opposite order, so only tag and communicator can pair them.
CASE(tags_and_communicators_keep_requests_apart) {
  int *bound, found;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
  MPI_Comm both[2] = {comm};
  MPI_Comm_dup(comm, &both[1]);
  Channel out[4], in[4];
  for (int i = 0; i < 4; i++) out[i] = channel_to(both[i / 2], next, i % 2 * *bound, PARTS, EACH);
  for (int i = 3; i >= 0; i--) {
    in[i] = channel_from(both[i / 2], previous, i % 2 * *bound, PARTS, EACH);
  }
  for (int i = 0; i < 4; i++) run_round(&out[i], &in[i], 100 * i, 100 * i);
  for (int i = 0; i < 4; i++) {
    channel_free(&out[i]);
    channel_free(&in[i]);
  }
  MPI_Comm_free(&both[1]);
}

// One side initialises, starts and passes a barrier before the other has made its request.
CASE(initialisation_is_local, .ranks = 2) {
  for (int early = 0; early < 2; early++) {
    if (rank != early) MPI_Barrier(comm);
    Channel c = channel_of_pair(0, PARTS, EACH);
    MPI_Start(&c.request);
    if (c.sends) ready_all(&c, 40);
    if (rank == early) MPI_Barrier(comm);
    finish_round(&c, 40);
    channel_free(&c);
  }
}

CASE(bystander_takes_no_part, .tags = "beyond_stock", .min_ranks = 3) {
  if (rank != 1 && rank != 2) return;
  Channel c = (rank == 1 ? channel_to : channel_from)(comm, 3 - rank, 0, PARTS, EACH);
  MPI_Start(&c.request);
  if (c.sends) ready_all(&c, 40);
  finish_round(&c, 40);
  channel_free(&c);
}

// An unused pair still counts in the order, whichever side frees its request first.
CASE(requests_freed_without_a_start, .tags = "beyond_stock", .ranks = 2) {
  for (int early = 0; early < 2; early++) {
    if (rank != early) MPI_Barrier(comm);
    Channel unused = channel_of_pair(0, PARTS, EACH);
    channel_free(&unused);
    if (rank == early) MPI_Barrier(comm);
    Channel c = channel_of_pair(0, 2, 50);
    MPI_Start(&c.request);
    if (c.sends) ready_all(&c, 8);
    finish_round(&c, 8);
    channel_free(&c);
  }
}

CASE(ordinary_receives_see_nothing, .tags = "representative,beyond_stock") {
  enum { TAG = 5, ROOM = 256 };
  int notes[2][ROOM], found;
  MPI_Request ordinary[2];
  MPI_Irecv(notes[0], ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &ordinary[0]);
  MPI_Irecv(notes[1], ROOM, MPI_INT, previous, TAG, comm, &ordinary[1]);
  MPI_Barrier(comm);
  Channel out = channel_to(comm, next, TAG, PARTS, EACH);
  MPI_Barrier(comm);
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
  CHECK(!found, "a probe sees the set-up of a partitioned request");
  Channel in = channel_from(comm, previous, TAG, PARTS, EACH);
  run_round(&out, &in, 70, 70);

  for (int i = 0; i < 2; i++) MPI_Send(&(int){900 + i}, 1, MPI_INT, next, TAG, comm);
  for (int i = 0; i < 2; i++) {
    MPI_Status status;
    MPI_Wait(&ordinary[i], &status);
    CHECK_EQ(count_of(&status, MPI_INT), 1);
    CHECK_EQ(notes[i][0], 900 + i);
  }
  channel_free(&out);
  channel_free(&in);
}

// Frees the communicator before the first round, which the requests must survive.
static void exchange_with_status(MPI_Comm* members, int to, int from, int me) {
  enum { TAG = 77 };
  Channel out = channel_to(*members, to, TAG, PARTS, EACH);
  Channel in = channel_from(*members, from, TAG, PARTS, EACH);
  MPI_Comm_free(members);
  for (int round = 0; round < 2; round++) {
    MPI_Status status = {.MPI_SOURCE = -99, .MPI_TAG = -99};
    MPI_Start(&in.request);
    MPI_Start(&out.request);
    ready_all(&out, 100 * me + round);
    MPI_Wait(&in.request, &status);
    finish_round(&out, 100 * me + round);
    CHECK_FILLED(in.data, N, 100 * from + round);
    CHECK_EQ(status.MPI_SOURCE, from);
    CHECK_EQ(status.MPI_TAG, TAG);
    CHECK_EQ(count_of(&status, MPI_INT), N);
  }
  channel_free(&out);
  channel_free(&in);
}

static void exchange_in_ring(MPI_Comm* members) {
  int me, count;
  MPI_Comm_rank(*members, &me);
  MPI_Comm_size(*members, &count);
  exchange_with_status(members, (me + 1) % count, (me + count - 1) % count, me);
}

CASE(status_on_reordered_ranks, .tags = "beyond_stock") {
  MPI_Comm some;
  MPI_Comm_split(comm, rank == 1, -rank, &some);
  exchange_in_ring(&some);
}

CASE(inter_communicator, .tags = "beyond_stock", .min_ranks = 2) {
  MPI_Comm inter = even_odd_intercomm();
  if (rank < size / 2 * 2) {
    exchange_with_status(&inter, rank / 2, rank / 2, rank / 2);
  } else {
    MPI_Comm_free(&inter);
  }
}

CASE(session_communicator, .tags = "sessions,beyond_stock") {
  MPI_Session session;
  MPI_Comm spare = MPI_COMM_NULL;
  if (rank % 2) MPI_Comm_dup(MPI_COMM_SELF, &spare);  // Makes the local indices differ.
  MPI_Comm members = session_comm(&session);
  exchange_in_ring(&members);
  MPI_Session_finalize(&session);
  if (rank % 2) MPI_Comm_free(&spare);
}

CASE(partitions_to_self) {
  for (int i = 0; i < 6; i++) {
    const int each = (const int[]){0, EACH, 30000}[i / 2], me = i % 2 ? 0 : rank;
    MPI_Comm members = i % 2 ? MPI_COMM_SELF : comm;
    Channel out = channel_to(members, me, i, PARTS, each);
    Channel in = channel_from(members, me, i, PARTS, each);
    for (int round = 0; round < 2; round++) run_round(&out, &in, i + round, i + round);
    channel_free(&out);
    channel_free(&in);
  }
}

CASE(null_process, .tags = "beyond_stock") {
  Channel out = channel_to(comm, MPI_PROC_NULL, 0, PARTS, EACH);
  Channel in = channel_from(comm, MPI_PROC_NULL, 0, PARTS, EACH);
  for (int round = 0; round < 2; round++) {
    MPI_Status status;
    MPI_Start(&out.request);
    MPI_Start(&in.request);
    ready_all(&out, 1);
    CHECK(has_arrived(&in, 1), "a partition from MPI_PROC_NULL is pending");
    finish_round(&out, 1);
    MPI_Wait(&in.request, &status);
    CHECK_ALL(in.data, N, 0);
    CHECK_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
    CHECK_EQ(status.MPI_TAG, MPI_ANY_TAG);
    CHECK_EQ(count_of(&status, MPI_INT), 0);
  }
  channel_free(&out);
  channel_free(&in);
}
