// Starting, marking and completing, over many rounds.
#include "channel.h"

CASE(partition_counts_and_sizes, .tags = "representative") {
  static const int cuts[][2] = {{1, 1},  {3, 0},     {1, 70000}, {2, 1},     {63, 2},
                                {65, 9}, {1000, 16}, {5000, 1},  {32, 2048}, {3, 66000}};
  for (int i = 0; i < (int)(sizeof cuts / sizeof *cuts); i++) {
    set_step("%d partitions of %d", cuts[i][0], cuts[i][1]);
    Channel out = channel_to(comm, next, i, cuts[i][0], cuts[i][1]);
    Channel in = channel_from(comm, previous, i, cuts[i][0], cuts[i][1]);
    for (int round = 0; round < 2; round++) run_round(&out, &in, rank + round, previous + round);
    channel_free(&out);
    channel_free(&in);
  }
}

static void mark_in_every_way(MPI_Request request, int round) {
  for (int step = 0; step < 3; step++) {
    switch ((step + round) % 3) {
      case 0: MPI_Pready_list(3, (int[]){7, 0, 5}, request); break;
      case 1:
        MPI_Pready_range(1, 3, request);
        MPI_Pready_range(4, 4, request);
        break;
      default: MPI_Pready(6, request);
    }
  }
}

// More rounds than a byte can count.
CASE(many_restarts, .ranks = 2) {
  enum { PARTS = 8, EACH = 32, ROUNDS = 270 };
  Channel c = channel_of_pair(0, PARTS, EACH);
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Start(&c.request);
    if (c.sends) {
      fill(c.data, PARTS * EACH, 1000 * round);
      mark_in_every_way(c.request, round);
    }
    MPI_Wait(&c.request, MPI_STATUS_IGNORE);
    if (!c.sends && round % 100 == 0) nap(5);  // The sender runs ahead.
    CHECK_FILLED(c.data, PARTS * EACH, 1000 * round);
  }
  channel_free(&c);
}

static void check_incomplete(Channel* c) {
  int done;
  MPI_Request_get_status(c->request, &done, MPI_STATUS_IGNORE);
  CHECK(!done, "MPI_Request_get_status reports completion too early");
  MPI_Test(&c->request, &done, MPI_STATUS_IGNORE);
  CHECK(!done, "MPI_Test reports completion too early");
}

CASE(incomplete_until_all_are_ready, .tags = "representative,beyond_stock", .ranks = 2) {
  Channel c = channel_of_pair(0, 3, 10);
  for (int round = 0; round < 4; round++) {
    const int last = round % 3;
    set_step("round %d", round);
    MPI_Start(&c.request);
    for (int stage = 0; stage < 2; stage++) {
      MPI_Barrier(comm);
      check_incomplete(&c);
      if (!c.sends) CHECK(!has_arrived(&c, last), "a partition arrived before it was ready");
      MPI_Barrier(comm);
      for (int part = 0; c.sends && part < 3; part++) {
        if ((part == last) == (stage == 1)) ready_one(&c, part, 100 * round);
      }
    }
    finish_round(&c, 100 * round);
    if (!c.sends) CHECK(has_arrived(&c, 0), "an inactive request must report arrival");
  }
  channel_free(&c);
}

CASE(inactive_receive_is_left_alone, .ranks = 2) {
  for (int each = 4; each <= 40000; each *= 100) {
    Channel c = channel_of_pair(each, 4, each);
    for (int round = 1; round <= 2; round++) {
      if (c.sends) {
        MPI_Start(&c.request);
        ready_all(&c, round);
      } else {
        fill_with(c.data, 4 * each, -1);
      }
      MPI_Barrier(comm);
      MPI_Barrier(comm);
      if (!c.sends) {
        CHECK_ALL(c.data, 4 * each, -1);
        MPI_Start(&c.request);
      }
      finish_round(&c, round);
      MPI_Barrier(comm);
    }
    channel_free(&c);
  }
}

// A complete send has no more use for its buffer or its request, however late the receiver is.
CASE(sender_leaves_after_completion, .ranks = 2) {
  for (int each = 4; each <= 40000; each *= 100) {
    Channel c = channel_of_pair(0, 4, each);
    MPI_Start(&c.request);
    if (c.sends) {
      ready_all(&c, each);
    } else {
      nap(2);
    }
    finish_round(&c, each);
    fill_with(c.data, 4 * each, -1);
    channel_free(&c);
  }
}

enum { MOST_REQUESTS = 100 };

// Requests 2k and 2k + 1 are a send and a receive. They are partitioned, except that
// each fifth such pair is an ordinary persistent one. Pairs alternate between the neighbours.
static Channel mixed_channel(int i) {
  const int pair = i / 2, parts = 1 + (pair * 5 + i % 2 * 3) % 4, total = 12 * (1 + pair % 7);
  const bool sends = i % 2 == 0;
  const int peer = sends == (pair % 2 == 0) ? next : previous;
  if (pair % 5 != 3)
    return (sends ? channel_to : channel_from)(comm, peer, pair, parts, total / parts);
  Channel c = {.data = allocate(total, sizeof(int)), .parts = 1, .each = total, .sends = sends};
  if (sends) {
    MPI_Send_init(c.data, total, MPI_INT, peer, pair, comm, &c.request);
  } else {
    MPI_Recv_init(c.data, total, MPI_INT, peer, pair, comm, &c.request);
  }
  return c;
}

// One MPI_Startall takes the first `count` requests; the partner of an odd one out follows alone.
static void start_together(Channel* channels, int count) {
  const int used = count + count % 2;
  MPI_Request requests[MOST_REQUESTS];
  set_step("%d requests", count);
  for (int i = 0; i < used; i++) {
    const Channel* c = &channels[i];
    requests[i] = c->request;
    if (c->sends) fill(c->data, c->parts * c->each, 1000 * count + i);
  }
  MPI_Startall(count, requests);
  if (used > count) MPI_Start(&requests[count]);
  for (int i = 0; i < used; i += 2) {
    for (int part = 0; i / 2 % 5 != 3 && part < channels[i].parts; part++)
      MPI_Pready(part, requests[i]);
  }
  MPI_Waitall(used, requests, MPI_STATUSES_IGNORE);
  for (int i = 1; i < used; i += 2) {
    CHECK_FILLED(channels[i].data, channels[i].parts * channels[i].each, 1000 * count + i - 1);
  }
}

CASE(startall_of_mixed_requests, .tags = "startall,beyond_stock") {
  Channel channels[MOST_REQUESTS];
  for (int i = 0; i < MOST_REQUESTS; i++) channels[i] = mixed_channel(i);
  for (int count = 1; count <= MOST_REQUESTS; count++) start_together(channels, count);
  for (int i = 0; i < MOST_REQUESTS; i++) channel_free(&channels[i]);
}

// The smallest job that hangs if MPI_Startall confuses its requests with their partitions.
CASE(startall_to_both_neighbours, .tags = "startall,representative,beyond_stock") {
  Channel channels[4] = {channel_to(comm, next, 0, 4, 16)};
  channels[1] = channel_to(comm, previous, 1, 4, 16);
  channels[2] = channel_from(comm, previous, 0, 4, 16);
  channels[3] = channel_from(comm, next, 1, 4, 16);
  MPI_Request requests[4];
  for (int i = 0; i < 4; i++) requests[i] = channels[i].request;
  for (int round = 0; round < 3; round++) {
    MPI_Startall(4, requests);
    for (int i = 0; i < 8; i++)
      ready_one(&channels[i / 4], i % 4, 1000 * rank + 100 * (i / 4) + round);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    CHECK_FILLED(channels[2].data, 64, 1000 * previous + round);
    CHECK_FILLED(channels[3].data, 64, 1000 * next + 100 + round);
  }
  for (int i = 0; i < 4; i++) channel_free(&channels[i]);
}

enum { THREADS = 3, THREAD_PARTS = 48 };

typedef struct {
  Channel channel;
  int first;
} SharedRound;

// The last thread tests the whole request, while the others mark or poll its partitions.
static void work_on_partitions(int id, void* argument) {
  const SharedRound* shared = argument;
  const Channel* c = &shared->channel;
  for (int done = id < THREADS; !done; sched_yield()) {
    MPI_Request_get_status(c->request, &done, MPI_STATUS_IGNORE);
  }
  for (int part = id; id < THREADS && part < THREAD_PARTS; part += THREADS) {
    (c->sends ? ready_one : await_one)(c, part, shared->first);
  }
}

CASE(threads_share_a_request, .tags = "threads,representative,beyond_stock", .ranks = 2) {
  for (int each = 2; each <= 2000; each *= 30) {
    SharedRound shared = {channel_of_pair(each, THREAD_PARTS, each)};
    for (shared.first = 1; shared.first <= 6; shared.first++) {
      MPI_Start(&shared.channel.request);
      run_threads(THREADS + 1, work_on_partitions, &shared);
      finish_round(&shared.channel, shared.first);
    }
    channel_free(&shared.channel);
  }
}

static void use_own_channels(int id, void* argument) {
  (void)argument;
  for (int again = 0; again < 3; again++) {
    Channel out = channel_to(comm, next, id, 5, 40), in = channel_from(comm, previous, id, 5, 40);
    for (int round = 0; round < 3; round++) run_round(&out, &in, 10 * id + round, 10 * id + round);
    channel_free(&out);
    channel_free(&in);
  }
}

CASE(threads_make_their_own_requests, .tags = "threads,beyond_stock") {
  run_threads(THREADS, use_own_channels, NULL);
}
