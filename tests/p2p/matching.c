// Which message a receive or a probe gets.
#include "p2p.h"

enum { MESSAGES = 36, MOST = 30000 };
static int data[MESSAGES][MOST];

static int count_for(int i) { return (const int[]){MOST, 1, 2000, 17}[i % 4]; }

static void send_in_every_mode(void) {
  MPI_Request requests[MESSAGES];
  attach_buffer(MESSAGES / 3, MOST);
  for (int i = 0; i < MESSAGES; i++) {
    fill(data[i], count_for(i), 1000 * rank + i);
    immediate_send[i % 3](data[i], count_for(i), MPI_INT, 0, i, comm, &requests[i]);
  }
  MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
  detach_buffer();
}

CASE(messages_never_overtake, .tags = "representative", .min_ranks = 2) {
  int due[MAX_RANKS] = {0};
  if (rank != 0) send_in_every_mode();
  for (int received = 0; rank == 0 && received < (size - 1) * MESSAGES; received++) {
    MPI_Status status;
    MPI_Recv(data[0], MOST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    const int i = due[status.MPI_SOURCE]++;
    CHECK_STATUS(&status, status.MPI_SOURCE, i, count_for(i));
    CHECK_FILLED(data[0], count_for(i), 1000 * status.MPI_SOURCE + i);
  }
}

// All four kinds of receive fit every message, so only the order of posting decides.
CASE(wildcard_receives_match_in_order) {
  enum { RECEIVES = 24, TAG = 5 };
  int got[RECEIVES];
  MPI_Request requests[RECEIVES];
  for (int i = 0; i < RECEIVES; i++) {
    const int kind = (i * 7 + i / 4) % 4;
    MPI_Irecv(&got[i], 1, MPI_INT, kind & 1 ? MPI_ANY_SOURCE : previous,
              kind & 2 ? MPI_ANY_TAG : TAG, comm, &requests[i]);
  }
  MPI_Barrier(comm);
  for (int i = 0; i < RECEIVES; i++) MPI_Send(&i, 1, MPI_INT, next, TAG, comm);
  MPI_Waitall(RECEIVES, requests, MPI_STATUSES_IGNORE);
  CHECK_FILLED(got, RECEIVES, 0);
}

// A blocking receive that finds a fresh message must still let an earlier receive have it.
CASE(blocking_receive_waits_its_turn) {
  for (int round = 0; round < 20; round++) {
    int out[2] = {2 * round, 2 * round + 1}, got[2];
    MPI_Request requests[3];
    MPI_Irecv(&got[0], 1, MPI_INT, round % 2 ? MPI_ANY_SOURCE : previous, 0, comm, &requests[0]);
    for (int i = 0; i < 2; i++) MPI_Isend(&out[i], 1, MPI_INT, next, 0, comm, &requests[1 + i]);
    MPI_Recv(&got[1], 1, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK_FILLED(got, 2, 2 * round);
  }
}

enum { TAGS = 1500 };

static void match_many_tags(bool receives_first) {
  static int out[TAGS], got[TAGS];
  static MPI_Request requests[2 * TAGS];
  fill(out, TAGS, rank);
  for (int phase = 0; phase < 2; phase++) {
    for (int i = 0; i < TAGS; i++) {
      const int tag = i * 7 % TAGS;
      if ((phase == 0) == receives_first) {
        MPI_Irecv(&got[tag], 1, MPI_INT, previous, 16 * tag, comm, &requests[i]);
      } else {
        MPI_Isend(&out[i], 1, MPI_INT, next, 16 * i, comm, &requests[TAGS + i]);
      }
    }
    MPI_Barrier(comm);
  }
  MPI_Waitall(2 * TAGS, requests, MPI_STATUSES_IGNORE);
  CHECK_FILLED(got, TAGS, previous);
}

CASE(many_posted_receives) { match_many_tags(true); }
CASE(many_unexpected_messages) { match_many_tags(false); }

CASE(largest_tag) {
  int *bound, found, got = -1;
  MPI_Status status;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
  CHECK(*bound >= 32767, "MPI_TAG_UB is %d", *bound);
  MPI_Sendrecv(&rank, 1, MPI_INT, next, *bound, &got, 1, MPI_INT, previous, MPI_ANY_TAG, comm,
               &status);
  CHECK_STATUS(&status, previous, *bound, 1);
  CHECK_EQ(got, previous);
}

CASE(wildcards_ignore_collectives) {
  int got = -1, sum, done;
  MPI_Request request;
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
  MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  CHECK(!done, "the receive took a collective's message");
  MPI_Barrier(comm);
  MPI_Send(&rank, 1, MPI_INT, next, 0, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQ(got, previous);
  CHECK_EQ(sum, size);
}

CASE(probe_leaves_the_message) {
  MPI_Request requests[2];
  MPI_Status status;
  int found = 0;
  fill(data[0], MOST, rank);
  MPI_Isend(data[0], MOST, MPI_INT, next, 1, comm, &requests[0]);
  MPI_Isend(data[0], 2, MPI_INT, next, 2, comm, &requests[1]);
  while (!found) MPI_Iprobe(previous, 2, comm, &found, &status);
  CHECK_STATUS(&status, previous, 2, 2);
  MPI_Iprobe(MPI_ANY_SOURCE, 3, comm, &found, &status);
  CHECK(!found, "a probe found a tag that was never sent");
  for (int tag = 1; tag <= 2; tag++) {
    const int count = tag == 1 ? MOST : 2;
    for (int again = 0; again < 2; again++) {
      MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
      CHECK_STATUS(&status, previous, tag, count);
    }
    MPI_Recv(data[1], count, MPI_INT, previous, tag, comm, MPI_STATUS_IGNORE);
    CHECK_FILLED(data[1], count, previous);
  }
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

enum { EACH = 3 };
static const int count_by_tag[EACH] = {0, 9, MOST};

static void claim_then_receive(void) {
  MPI_Message messages[EACH * MAX_RANKS];
  MPI_Status probed[EACH * MAX_RANKS], status;
  int due[MAX_RANKS] = {0}, found;
  for (int i = 0; i < EACH * size; i++) {
    if (i % 2) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &messages[i], &probed[i]);
    for (found = i % 2; !found;) {
      MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &messages[i], &probed[i]);
    }
    const int source = probed[i].MPI_SOURCE, tag = due[source]++;
    CHECK_STATUS(&probed[i], source, tag, count_by_tag[tag]);
  }
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
  CHECK(!found, "a claimed message is still visible");

  for (int i = EACH * size - 1; i >= 0; i--) {
    const int source = probed[i].MPI_SOURCE, tag = probed[i].MPI_TAG;
    MPI_Request request;
    if (i % 4 < 2) {
      MPI_Mrecv(data[EACH], MOST, MPI_INT, &messages[i], &status);
    } else {
      MPI_Imrecv(data[EACH], MOST, MPI_INT, &messages[i], &request);
      MPI_Wait(&request, &status);
    }
    CHECK(messages[i] == MPI_MESSAGE_NULL, "the message handle was not reset");
    CHECK_STATUS(&status, source, tag, count_by_tag[tag]);
    CHECK_FILLED(data[EACH], count_by_tag[tag], 100 * source + tag);
  }
}

CASE(matched_probe_claims_the_message, .tags = "representative") {
  MPI_Request requests[EACH];
  for (int tag = 0; tag < EACH; tag++) {
    fill(data[tag], count_by_tag[tag], 100 * rank + tag);
    immediate_send[rank % 2 ? SYNCHRONOUS : STANDARD](data[tag], count_by_tag[tag], MPI_INT, 0, tag,
                                                      comm, &requests[tag]);
  }
  if (rank == 0) claim_then_receive();
  MPI_Waitall(EACH, requests, MPI_STATUSES_IGNORE);
}
