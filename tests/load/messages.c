#include "load.h"
#include "usage.h"

// Tags make the messages match in the opposite order from that of the queue.
static void match_backwards(long count, bool receives_first) {
  enum { TAGS = 30000 };
  int* data = allocate(count, sizeof(int));
  MPI_Request* requests = allocate(count, sizeof(MPI_Request));
  if (rank == 0) fill(data, count, 1);
  if ((rank == 0) == receives_first) MPI_Barrier(comm);
  for (long i = 0; i < count; i++) {
    if (rank == 0) {
      MPI_Isend(&data[i], 1, MPI_INT, 1, (int)(i * TAGS / count), comm, &requests[i]);
    } else {
      MPI_Irecv(&data[i], 1, MPI_INT, 0, (int)((count - 1 - i) * TAGS / count), comm, &requests[i]);
    }
  }
  if ((rank == 0) != receives_first) MPI_Barrier(comm);
  note_peak();
  MPI_Waitall((int)count, requests, MPI_STATUSES_IGNORE);
  long sum = 0;
  for (long i = 0; i < count; i++) {
    if (rank == 1) CHECK_EQ((data[i] - 1L) * TAGS / count, (count - 1 - i) * TAGS / count);
    sum += data[i];
  }
  CHECK_EQ(sum, count * (count + 1) / 2);
  free(requests);
  free(data);
}

LOAD_CASE(outstanding_receives, 1000000) { match_backwards(count, true); }
LOAD_CASE(outstanding_sends, 1000000) { match_backwards(count, false); }

// For a while the receiver stays inside MPI but takes nothing, and then it is the slower side.
LOAD_CASE(messages_to_a_slow_receiver, 10000000) {
  enum { MOST = 1000 };
  static int data[MOST];
  const long before = resident_bytes();
  const double awake = now() + (double)count * 1e-7;
  while (rank == 1 && now() < awake) MPI_Iprobe(0, 1, comm, &(int){0}, MPI_STATUS_IGNORE);
  for (int i = 0; i < count; i++) {
    const int words = i % 10 ? 2 : MOST;
    if (rank == 0) {
      data[words - 1] = i;
      MPI_Send(data, words, MPI_INT, 1, 0, comm);
      continue;
    }
    MPI_Iprobe(0, 1, comm, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Recv(data, words, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQ(data[words - 1], i);
    if (i % (1 << 16)) continue;
    note_peak();
    CHECK(resident_bytes() - before < 256 << 20, "the receiver keeps what it has not asked for");
  }
}

LOAD_CASE(bytes_in_a_message, 5L << 30) {
  enum { STRIDE = 99991 };
  const int longs = (int)(count / (long)sizeof(long));
  long* data = allocate(longs, sizeof(long));
  if (rank == 0) {
    for (int i = longs - 1; i >= 0; i -= STRIDE) data[i] = i;
    MPI_Send(data, longs, MPI_LONG, 1, 0, comm);
  } else {
    MPI_Status status;
    MPI_Recv(data, longs, MPI_LONG, 0, 0, comm, &status);
    CHECK_EQ(count_of(&status, MPI_LONG), longs);
    for (int i = longs - 1; i >= 0; i -= STRIDE) CHECK_EQ(data[i], i);
  }
  note_peak();
  free(data);
}

// Runs one round of `requests` transfers of `parts` single integers each.
static void transfer_partitions(int requests, int parts) {
  int* data = allocate((size_t)requests * parts, sizeof(int));
  MPI_Request* all = allocate(requests, sizeof(MPI_Request));
  for (int i = 0; i < requests; i++) {
    if (rank == 0) {
      MPI_Psend_init(data + i * parts, parts, 1, MPI_INT, 1, 0, comm, MPI_INFO_NULL, &all[i]);
    } else {
      MPI_Precv_init(data + i * parts, parts, 1, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &all[i]);
    }
  }
  MPI_Startall(requests, all);
  for (int i = requests * parts - 1; rank == 0 && i >= 0; i--) {
    data[i] = i + 1;
    MPI_Pready(i % parts, all[i / parts]);
  }
  MPI_Waitall(requests, all, MPI_STATUSES_IGNORE);
  CHECK_FILLED(data, requests * parts, 1);
  note_peak();
  for (int i = 0; i < requests; i++) MPI_Request_free(&all[i]);
  free(all);
  free(data);
}

LOAD_CASE(partitions_in_a_request, 1000000) { transfer_partitions(1, (int)count); }
LOAD_CASE(partitioned_requests, 10000) { transfer_partitions((int)count, 4); }
