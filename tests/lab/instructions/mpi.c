/* The cost of MPI operations between two ranks: mpi_instructions [p2p] [rma] */
#include <mpi.h>
#include <stdint.h>
#include <string.h>

#include "meter.h"

enum { kInFlight = 64, kLargeWords = (1 << 20) / 8 };

static int rank;
static int64_t serial, words[kLargeWords], *exposed;
static MPI_Win window;

static void send_words(int count) { MPI_Send(words, count, MPI_INT64_T, !rank, 0, MPI_COMM_WORLD); }

static void receive_words(int count) {
  MPI_Recv(words, count, MPI_INT64_T, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void bounce(int trips, int count) {
  for (int trip = 0; trip < trips; ++trip) {
    if (rank == 0) {
      words[count - 1] = ++serial;
      send_words(count);
      receive_words(count);
      require(words[count - 1] == -serial, "the reply is wrong");
    } else {
      receive_words(count);
      words[count - 1] *= -1;
      send_words(count);
    }
  }
}

static void bounce_small(int trips) { bounce(trips, 1); }
static void bounce_large(int trips) { bounce(trips, kLargeWords); }

static void stream(int messages) {
  MPI_Request requests[kInFlight];
  for (int sent = 0; sent < messages; sent += kInFlight) {
    for (int index = 0; index < kInFlight; ++index) {
      words[index] = rank == 0 ? sent + index : -1;
      if (rank == 0)
        MPI_Isend(&words[index], 1, MPI_INT64_T, 1, 0, MPI_COMM_WORLD, &requests[index]);
      if (rank == 1)
        MPI_Irecv(&words[index], 1, MPI_INT64_T, 0, 0, MPI_COMM_WORLD, &requests[index]);
    }
    MPI_Waitall(kInFlight, requests, MPI_STATUSES_IGNORE);
    require(words[kInFlight - 1] == sent + kInFlight - 1, "a message is wrong");
    rank == 0 ? receive_words(0) : send_words(0);
  }
}

/* Each of these leaves `serial` in the target's word, or checks that it is there. */
static void put(void) {
  ++serial;
  MPI_Put(&serial, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, window);
}

static void get(void) { MPI_Get(words, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, window); }

static void put_flush(void) {
  put();
  MPI_Win_flush(1, window);
}

static void get_flush(void) {
  words[0] = -1;
  get();
  MPI_Win_flush(1, window);
  require(words[0] == serial, "MPI_Get");
}

static void accumulate_flush(void) {
  const int64_t one = 1;
  MPI_Accumulate(&one, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, MPI_SUM, window);
  MPI_Win_flush(1, window);
  ++serial;
}

static void fetch_add_flush(void) {
  const int64_t one = 1;
  MPI_Fetch_and_op(&one, words, MPI_INT64_T, 1, 0, MPI_SUM, window);
  MPI_Win_flush(1, window);
  require(words[0] == serial++, "MPI_Fetch_and_op");
}

static void compare_swap_flush(void) {
  const int64_t next = serial + 1;
  MPI_Compare_and_swap(&next, &serial, words, MPI_INT64_T, 1, 0, window);
  MPI_Win_flush(1, window);
  require(words[0] == serial++, "MPI_Compare_and_swap");
}

static void lock_put_unlock(void) {
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
  put();
  MPI_Win_unlock(1, window);
}

static void lock_get_unlock(void) {
  MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
  get();
  MPI_Win_unlock(1, window);
  require(words[0] == serial, "MPI_Get under a lock");
}

static void (*access_target)(void);

/* The target waits inside MPI. */
static void access_repeatedly(int operations) {
  for (int done = 0; rank == 0 && done < operations; ++done) access_target();
  rank == 0 ? send_words(0) : receive_words(0);
}

static void measure_access(const char* name, void (*access)(void)) {
  access_target = access;
  measure(name, 64, access_repeatedly);
}

static void measure_one_sided(void) {
  MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
  MPI_Win_lock_all(0, window);
  measure_access("put", put_flush);
  measure_access("get", get_flush);
  measure_access("accumulate", accumulate_flush);
  measure_access("fetch_and_op", fetch_add_flush);
  measure_access("compare_and_swap", compare_swap_flush);
  MPI_Win_unlock_all(window);
  MPI_Barrier(MPI_COMM_WORLD);
  measure_access("lock_put_unlock", lock_put_unlock);
  measure_access("lock_get_unlock", lock_get_unlock);
  MPI_Win_free(&window);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int index = 1; index < argc; ++index) {
    if (strcmp(argv[index], "rma") == 0) measure_one_sided();
    if (strcmp(argv[index], "p2p") != 0) continue;
    measure("round_trip_8", 64, bounce_small);
    measure("stream_8", 2 * kInFlight, stream);
    measure("round_trip_1MiB", 1, bounce_large);
  }
  MPI_Finalize();
  return 0;
}
