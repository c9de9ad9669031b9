// One case for each fault that Open MPI's openib shipped in its XRC code. Each runs in a job of its
// own, on two nodes of two ranks, and starts with no connection. The seventh fault, in locking, is
// also the subject of handshake_test.cpp.
#include "direct.h"

enum { QUEUES = 3 };
static const size_t queue_sizes[QUEUES] = {4096, 12288, 65536};

static void expect_unconnected(void) { CHECK_EQ(counted().resources.xrc_send_qps, 0); }
static int neighbour(void) { return rank ^ 1; }

// 1. SRQs were created before the completion queues that XRC binds them to.
CASE(xrc_srqs_have_their_completion_queue, .tags = "on_request") {
  CHECK_EQ(counted().resources.srqs, QUEUES);
  listen_for_messages(NULL);
  for (int queue = 0; queue < QUEUES; queue++) send_message(next, queue, queue_sizes[queue]);
  await_messages(QUEUES);
  MPI_Barrier(comm);
}

// 2. A put was checked against the inline limit of a QP that did not exist yet.
CASE(xrc_first_put_goes_inline, .tags = "on_request") {
  Region region = region_open();
  char unregistered[256];
  const size_t bytes = inline_limit();
  CHECK(bytes > 0 && bytes <= sizeof unregistered, "the inline limit is %zu", bytes);
  fill_bytes(unregistered, bytes, rank);
  expect_unconnected();
  start_put(&region, next, 0, unregistered, bytes);
  await_all();
  CHECK_EQ(counted().traffic.inlined, 1);
  MPI_Barrier(comm);
  CHECK_BYTES(slice_of(&region, previous), bytes, previous);
  region_close(&region);
}

// 3. The request lacked its sender's name. Every arrival checks whom the BTL takes it to be from.
CASE(xrc_request_names_its_sender, .tags = "on_request") {
  listen_for_messages(NULL);
  expect_unconnected();
  if (rank != 0) send_message(0, rank, 64);
  await_messages(rank == 0 ? size - 1 : 0);
  MPI_Barrier(comm);
}

// 4. The loopback QP did not record the receiving QP's number, which all local peers share.
CASE(xrc_neighbours_share_one_receiving_qp, .tags = "on_request") {
  Region region = region_open();
  long value = rank + 1;
  expect_unconnected();
  const int targets[] = {rank, neighbour()};
  for (int i = 0; i < 2; i++) {
    start_put(&region, targets[i], 0, &value, sizeof value);
    await_all();
  }
  MPI_Barrier(comm);
  CHECK_EQ(*(long*)slice_of(&region, rank), rank + 1);
  CHECK_EQ(*(long*)slice_of(&region, neighbour()), neighbour() + 1);
  CHECK_EQ(counted().resources.xrc_send_qps, 1);
  CHECK_EQ(counted().resources.xrc_recv_qps, 1);
  region_close(&region);
}

// 5. The loopback endpoint did not save the SRQ numbers, so local messages named an invalid SRQ.
CASE(xrc_local_messages_name_the_right_srq, .tags = "on_request") {
  listen_for_messages(NULL);
  expect_unconnected();
  for (int queue = 0; queue < QUEUES; queue++) {
    send_message(rank, queue, queue_sizes[queue]);
    send_message(neighbour(), queue, queue_sizes[queue]);
  }
  await_messages(2 * QUEUES);
  MPI_Barrier(comm);
}

// 6. A put or get on an unconnected endpoint read the SRQ numbers before they had arrived.
CASE(xrc_first_transfers_wait_for_srq_numbers, .tags = "on_request") {
  Region region = region_open();
  for (int writer = 0; writer < size; writer++) *(long*)slice_of(&region, writer) = 100 + rank;
  long* local = (long*)slice_of(&region, size);
  long value = rank + 1;
  MPI_Barrier(comm);
  expect_unconnected();
  for (int target = 0; target < size; target++) {
    start_get(&region, target, 0, &local[target], sizeof(long));
    start_put(&region, target, 8, &value, sizeof value);
    start_add(&region, target, 16, &local[size + target], 7);
  }
  await_all();
  MPI_Barrier(comm);
  for (int peer = 0; peer < size; peer++) {
    const long* slice = (const long*)slice_of(&region, peer);
    CHECK_EQ(local[peer], 100 + peer);
    CHECK_EQ(slice[1], peer + 1);
    CHECK_EQ(slice[2], 7);
  }
  region_close(&region);
}

// 7. The node's lock was taken again to start the connections that had waited for its first.
CASE(xrc_waiting_connections_start, .tags = "on_request") {
  listen_for_messages(NULL);
  expect_unconnected();
  for (int target = 0; target < size; target++) send_message(target, rank, 64);
  await_messages(size);
  MPI_Barrier(comm);
  CHECK_EQ(counted().resources.xrc_send_qps, 2);
}
