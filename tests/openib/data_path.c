// What the module promises its users, and what that costs in work requests.
#include <stdatomic.h>

#include "direct.h"

static void connect_to_next(Region* region) {
  start_get(region, next, 0, slice_of(region, size), 8);
  await_all();
  MPI_Barrier(comm);
}

/// Waits, without entering MPI, until `writer` has put something at the start of its slice.
static void sleep_until_written(const Region* region, int writer) {
  while (atomic_load((_Atomic long*)slice_of(region, writer)) == 0) nap(1);
}

CASE(atomic_flags_tell_the_truth, .tags = "direct") {
  CHECK_EQ(atomics_mix_with_cpu(), option_number("atomics_mix", 0));
}

// Only a read behind it proves that a write has reached the target's memory.
CASE(put_completes_by_a_read_behind_it, .tags = "direct") {
  Region region = region_open();
  connect_to_next(&region);
  const struct verbs_emulator_traffic before = counted().traffic;
  long value = 1;
  start_put(&region, next, 0, &value, sizeof value);
  const struct verbs_emulator_traffic after = counted().traffic;
  await_all();
  CHECK_EQ(after.writes - before.writes, 1);
  CHECK_EQ(after.reads - before.reads, 1);
  CHECK_EQ(after.signaled - before.signaled, 1);
  CHECK_EQ(after.doorbells - before.doorbells, 1);
  region_close(&region);
}

CASE(small_puts_share_doorbells, .tags = "direct") {
  enum { PUTS = 1000 };
  Region region = region_open();
  connect_to_next(&region);
  static int values[PUTS];
  fill(values, PUTS, rank);
  const uint64_t before = counted().traffic.doorbells;
  for (int i = 0; i < PUTS; i++) start_put(&region, next, i * sizeof(int), &values[i], sizeof(int));
  flush_module();
  const uint64_t doorbells = counted().traffic.doorbells - before;
  // The barrier would finish what a wrong flush had left, so all of it must be posted by now.
  CHECK(counted().traffic.writes >= PUTS, "the flush returned early");
  CHECK(doorbells <= PUTS / 8, "%d puts took %lu doorbells", PUTS, doorbells);
  await_all();
  MPI_Barrier(comm);
  CHECK_FILLED((int*)slice_of(&region, previous), PUTS, previous);
  region_close(&region);
}

CASE(few_sends_ask_for_a_completion, .tags = "direct") {
  enum { ROUNDS = 64, TOO_LARGE_FOR_INLINE = 1000 };
  listen_for_messages(NULL);
  send_message(next, 0, 32);
  send_message(next, 0, TOO_LARGE_FOR_INLINE);
  await_messages(2);
  MPI_Barrier(comm);
  const uint64_t before = counted().traffic.signaled;
  for (int round = 1; round <= ROUNDS; round++) {
    send_message(next, round, round % 2 ? 32 : TOO_LARGE_FOR_INLINE);
    MPI_Barrier(comm);
  }
  await_messages(ROUNDS + 2);
  const uint64_t signaled = counted().traffic.signaled - before;
  CHECK(signaled <= ROUNDS / 16, "%lu of %d sends were signaled", signaled, ROUNDS);
}

enum { FLOOD = 3000 };
static int expected_number;

static void check_order(int number) { CHECK_EQ(number, expected_number++); }

// The put is queued behind more messages than the target has buffers.
CASE(absent_target_keeps_receiving, .tags = "direct", .ranks = 2) {
  Region region = region_open();
  expected_number = 0;
  listen_for_messages(check_order);
  if (rank == 0) {
    for (int number = 0; number < FLOOD; number++) send_message(1, number, 48);
    long flag = 1;
    start_put(&region, 1, 0, &flag, sizeof flag);
    await_all();
  } else {
    sleep_until_written(&region, 0);
    await_messages(FLOOD);
    CHECK(counter("godwit_openib_set_aside") > 0, "no message was taken in meanwhile");
  }
  region_close(&region);
}

// Neither side enters MPI between the put and its arrival, and the two start unconnected.
CASE(absent_ranks_connect_and_post, .tags = "on_request", .ranks = 2) {
  Region region = region_open();
  long flag = 1;
  CHECK_EQ(counter("godwit_openib_puts"), 0);
  start_put(&region, next, 0, &flag, sizeof flag);
  sleep_until_written(&region, previous);
  await_all();
  region_close(&region);
}

static void wait_inside_callback(int number) {
  check_order(number);
  while (number % 8 == 0 && expected_number < number + 4) make_progress();
}

CASE(callbacks_may_wait_for_later_messages, .tags = "direct", .ranks = 2) {
  expected_number = 0;
  listen_for_messages(wait_inside_callback);
  for (int number = 0; number < 64; number++) send_message(next, number, 48);
  await_messages(64);
  MPI_Barrier(comm);
}

// Every kind of work request, for the runs in which the emulator makes something fail.
CASE(mixed_traffic, .tags = "on_request") {
  static const size_t lengths[] = {8, 3000, 12000, 300000};
  char *out = allocate(1, lengths[3]), *in = allocate(1, lengths[3]);
  Region region = region_open();
  char* local = slice_of(&region, size);
  for (int round = 0; round < 12; round++) {
    const size_t bytes = lengths[round % 4];
    fill_bytes(out, bytes, round + rank);
    MPI_Sendrecv(out, (int)bytes, MPI_BYTE, next, 0, in, (int)bytes, MPI_BYTE, previous, 0, comm,
                 MPI_STATUS_IGNORE);
    CHECK_BYTES(in, bytes, round + previous);

    fill_bytes(local, 1024, round);
    for (size_t at = 0; at < 1024; at += 256) start_put(&region, next, 8 + at, local + at, 256);
    await_all();
    start_get(&region, next, 8, local + 1024, 1024);
    start_add(&region, next, 0, local + 2048, 1);
    await_all();
    CHECK_BYTES(local + 1024, 1024, round);
    CHECK_EQ(*(long*)(local + 2048), round);
  }
  region_close(&region);
  free(out);
  free(in);
}

// Prints the figures of docs/openib.md, after a message of every size class to every other rank.
CASE(footprint, .tags = "on_request") {
  static const size_t lengths[] = {64, 4096, 12288, 65536};
  const struct verbs_emulator_resources before = counted().resources;
  listen_for_messages(NULL);
  for (int i = 0; i < 4; i++) {
    for (int step = 1; step < size; step++) send_message((rank + step) % size, i, lengths[i]);
    await_messages((i + 1) * (size - 1));
    MPI_Barrier(comm);
  }
  const struct verbs_emulator_resources after = counted().resources;
  long qps = (long)(after.rc_qps + after.xrc_send_qps + after.xrc_recv_qps);
  MPI_Allreduce(MPI_IN_PLACE, &qps, 1, MPI_LONG, MPI_SUM, comm);
  CHECK_EQ(qps, size * option_number("qps", qps / size));
  if (rank != 0) return;
  printf(
      "QPs %ld, pinned bytes %lu (%lu before connecting), send entries %lu, receive entries %lu\n",
      qps / size, after.registered_bytes, before.registered_bytes,
      after.send_entries - before.send_entries, after.receive_entries - before.receive_entries);
}
