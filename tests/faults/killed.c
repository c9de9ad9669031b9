// Rank 1 dies by SIGKILL while the others depend on it. `confine --killed` judges what follows.
#include <signal.h>
#include <time.h>

#include "window.h"

enum { WORDS = 1 << 20 };
static int data[WORDS];

// A timer sends the signal, so that it strikes inside whatever call is running.
static void doom_rank_1(const char* proof_of_service) {
  CHECK(counter_total(proof_of_service) > 0, "Godwit is not serving this job");
  if (rank != 1) return;
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
  printf("killing myself at %ld\n", (long)time(NULL));
  fflush(stdout);
  CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
  CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000000}, NULL), 0);
}

CASE(killed_holding_a_lock, .tags = "on_request") {
  Window w = window_open(comm, ALLOCATE, sizeof data, MPI_INFO_NULL);
  if (rank == 1) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
    MPI_Get(data, 1, MPI_INT, 0, 0, 1, MPI_INT, w.win);
    MPI_Win_flush(0, w.win);
  }
  doom_rank_1("godwit_rdma_windows");
  while (rank == 1) nap(10);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
  MPI_Win_unlock(0, w.win);
  MPI_Barrier(comm);
}

CASE(killed_in_one_sided_transfer, .tags = "on_request") {
  const Window shareable = window_open(comm, CREATE, sizeof data, MPI_INFO_NULL);
  const Window ordinary = window_open(comm, DYNAMIC_MALLOC, sizeof data, MPI_INFO_NULL);
  MPI_Win_lock_all(0, shareable.win);
  MPI_Win_lock_all(0, ordinary.win);
  doom_rank_1("godwit_rdma_windows");
  for (unsigned turn = 0;; turn++) {
    const Window* w = turn % 2 ? &shareable : &ordinary;
    const int target = (int)(turn / 2 % 2);
    MPI_Accumulate(data, WORDS, MPI_INT, target, w->first[target], WORDS, MPI_INT, MPI_SUM, w->win);
    MPI_Win_flush(target, w->win);
  }
}

CASE(killed_in_message, .tags = "on_request") {
  MPI_Sendrecv_replace(data, 1, MPI_INT, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
  doom_rank_1("godwit_p2p_messages");
  for (;;)
    MPI_Sendrecv_replace(data, WORDS, MPI_INT, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
}

CASE(killed_in_partitioned_round, .tags = "on_request") {
  enum { PARTS = 16, EACH = WORDS / 2 / PARTS };
  MPI_Request requests[2];
  MPI_Psend_init(data, PARTS, EACH, MPI_INT, next, 0, comm, MPI_INFO_NULL, &requests[0]);
  MPI_Precv_init(data + WORDS / 2, PARTS, EACH, MPI_INT, previous, 0, comm, MPI_INFO_NULL,
                 &requests[1]);
  doom_rank_1("godwit_part_requests");
  for (;;) {
    MPI_Startall(2, requests);
    MPI_Pready_range(0, PARTS - 1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
}
