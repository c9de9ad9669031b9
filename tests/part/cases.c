// What part godwit_persist promises beyond the standard.
#include <sys/mman.h>

#include "harness.h"

enum { PARTS = 4, LARGE = 40000 };

static void return_errors(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static void check_cause(int code, int error_class, const char* cause) {
  char words[MPI_MAX_ERROR_STRING];
  int length;
  set_step("%s", cause);
  CHECK_CLASS(code, error_class);
  MPI_Error_string(code, words, &length);
  CHECK(strstr(words, cause), "the text is \"%s\"", words);
}

// Rank 0 sends to rank 1.
static MPI_Request pair_request(int* data, int parts, int each, MPI_Comm members) {
  MPI_Request request;
  if (rank == 0) MPI_Psend_init(data, parts, each, MPI_INT, 1, 0, members, MPI_INFO_NULL, &request);
  if (rank == 1) MPI_Precv_init(data, parts, each, MPI_INT, 0, 0, members, MPI_INFO_NULL, &request);
  return request;
}

static int run_round(MPI_Request* request, int parts) {
  MPI_Start(request);
  if (rank == 0) MPI_Pready_range(0, parts - 1, *request);
  return MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void check_transfer(MPI_Request* request, int* data, int parts, int each, int first) {
  if (rank == 0) fill(data, (long)parts * each, first);
  CHECK_EQ(run_round(request, parts), MPI_SUCCESS);
  CHECK_FILLED(data, (long)parts * each, first);
}

static void free_unless_null(MPI_Request* request) {
  if (*request != MPI_REQUEST_NULL) MPI_Request_free(request);
}

CASE(bad_arguments_get_their_class) {
  int data[PARTS];
  MPI_Request request;
  MPI_Datatype uncommitted;
  const MPI_Info none = MPI_INFO_NULL;
  return_errors();
  MPI_Type_contiguous(1, MPI_INT, &uncommitted);
  check_cause(MPI_Psend_init(data, 0, 1, MPI_INT, 0, 0, comm, none, &request), MPI_ERR_ARG,
              "at least 1");
  CHECK_CLASS(MPI_Precv_init(data, -1, 1, MPI_INT, 0, 0, comm, none, &request), MPI_ERR_ARG);
  CHECK_CLASS(MPI_Psend_init(data, 1, -1, MPI_INT, 0, 0, comm, none, &request), MPI_ERR_COUNT);
  CHECK_CLASS(MPI_Psend_init(data, 8, 1LL << 60, MPI_INT, 0, 0, comm, none, &request),
              MPI_ERR_COUNT);
  CHECK_CLASS(MPI_Psend_init(data, 1, 1, uncommitted, 0, 0, comm, none, &request), MPI_ERR_TYPE);
  CHECK_CLASS(MPI_Psend_init(data, 1, 1, MPI_INT, size, 0, comm, none, &request), MPI_ERR_RANK);
  CHECK_CLASS(MPI_Precv_init(data, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, none, &request),
              MPI_ERR_RANK);
  CHECK_CLASS(MPI_Precv_init(data, 1, 1, MPI_INT, 0, MPI_ANY_TAG, comm, none, &request),
              MPI_ERR_TAG);
  CHECK_CLASS(MPI_Psend_init(NULL, 1, 1, MPI_INT, 0, 0, comm, none, &request), MPI_ERR_BUFFER);
  CHECK_CLASS(MPI_Psend_init(data, 1, 1, MPI_INT, 0, 0, MPI_COMM_NULL, none, &request),
              MPI_ERR_COMM);
  MPI_Type_free(&uncommitted);
}

CASE(misuse_names_its_cause, .ranks = 2) {
  int data[PARTS] = {0}, flag;
  return_errors();
  MPI_Request request = pair_request(data, PARTS, 1, comm);
  if (rank == 0) check_cause(MPI_Pready(0, request), MPI_ERR_REQUEST, "inactive");
  MPI_Start(&request);
  if (rank == 0) {
    check_cause(MPI_Pready(-2, request), MPI_ERR_ARG, "out of range (-2 given, 0 to 3 exist)");
    check_cause(MPI_Parrived(request, 0, &flag), MPI_ERR_REQUEST, "MPI_Precv_init");
    MPI_Pready(2, request);
    check_cause(MPI_Pready_range(0, 3, request), MPI_ERR_ARG, "twice in one round (partition 2)");
    CHECK_EQ(MPI_Pready_list(3, (int[]){0, 1, 3}, request), MPI_SUCCESS);
  } else {
    check_cause(MPI_Pready(0, request), MPI_ERR_REQUEST, "MPI_Psend_init");
    check_cause(MPI_Cancel(&request), MPI_ERR_REQUEST, "cannot be cancelled");
  }
  CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
  MPI_Request_free(&request);
}

CASE(both_sides_hear_that_totals_differ, .ranks = 2) {
  int data[2 * PARTS] = {0};
  return_errors();
  MPI_Request request = pair_request(data, PARTS, 1 + rank, comm);
  check_cause(run_round(&request, PARTS), MPI_ERR_TRUNCATE, "differ in total size (16 bytes");
  free_unless_null(&request);
}

CASE(a_round_too_many_is_an_error, .tags = "pulled", .ranks = 2) {
  int data[PARTS];
  return_errors();
  MPI_Request request = pair_request(data, PARTS, 1, comm);
  check_transfer(&request, data, PARTS, 1, 5);
  MPI_Barrier(comm);
  if (rank == 0) MPI_Request_free(&request);
  MPI_Barrier(comm);
  if (rank == 1) check_cause(run_round(&request, PARTS), MPI_ERR_REQUEST, "was freed");
  free_unless_null(&request);
}

CASE(a_read_only_buffer_can_be_sent, .ranks = 2) {
  const size_t bytes = sizeof(int) * PARTS * LARGE;
  int* data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (rank == 0) {
    fill(data, (long)PARTS * LARGE, 9);
    CHECK_EQ(mprotect(data, bytes, PROT_READ), 0);
  }
  MPI_Request request = pair_request(data, PARTS, LARGE, comm);
  run_round(&request, PARTS);
  CHECK_FILLED(data, (long)PARTS * LARGE, 9);
  MPI_Request_free(&request);
  munmap(data, bytes);
}

// Each new communicator gets the number of the last, whose unmatched request must not count.
CASE(matching_starts_afresh_on_a_reused_communicator, .ranks = 2) {
  int data[PARTS];
  for (int round = 0; round < 4; round++) {
    MPI_Comm copy;
    MPI_Comm_dup(comm, &copy);
    MPI_Request request = pair_request(data, PARTS, 1, copy);
    if (rank == round % 2) {
      MPI_Request unmatched = pair_request(data, PARTS, 1, copy);
      MPI_Request_free(&unmatched);
    }
    MPI_Comm_free(&copy);
    check_transfer(&request, data, PARTS, 1, round);
    MPI_Request_free(&request);
  }
}

// The sender runs as far ahead as it may, and frees its request before the last rounds are read.
CASE(a_slow_receiver_sees_every_round, .ranks = 2) {
  enum { ROUNDS = 40 };
  int* data = allocate(2000, sizeof(int));
  for (int each = 1; each <= 500; each *= 500) {
    MPI_Request request = pair_request(data, PARTS, each, comm);
    for (int round = 0; round < ROUNDS; round++) {
      if (rank == 1 && round % 13 == 12) nap(5);
      if (rank == 1 && round == ROUNDS - 1) nap(5);
      check_transfer(&request, data, PARTS, each, round);
    }
    MPI_Request_free(&request);
  }
  free(data);
}

// The rounds cover both ways of copying, since the stage is tried in the ninth and the tenth. The
// receiver scribbles on what has arrived, so a second copy of it would show.
CASE(long_partitions_arrive_once_in_every_round, .ranks = 2) {
  enum { EACH = 12001 };
  int* data = allocate((size_t)PARTS * EACH, sizeof(int));
  MPI_Request request = pair_request(data, PARTS, EACH, comm);
  for (int round = 0; round < 14; round++) {
    MPI_Start(&request);
    for (int step = 0; step < PARTS; step++) {
      const int part = round % 3 == 2 ? PARTS - 1 - step : step;
      int* own = data + part * EACH;
      if (rank == 0) {
        fill(own, EACH, round + part);
        MPI_Pready(part, request);
        continue;
      }
      for (int arrived = 0; !arrived;) MPI_Parrived(request, part, &arrived);
      CHECK_FILLED(own, EACH, round + part);
      fill_with(own, EACH, -1);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1) CHECK_ALL(data, (long)PARTS * EACH, -1);
  }
  MPI_Request_free(&request);
  free(data);
}

// Enough notices for a directory of several levels and chunks.
CASE(many_requests_await_their_receivers, .ranks = 2) {
  enum { REQUESTS = 700 };
  int data[REQUESTS] = {0};
  MPI_Request requests[REQUESTS];
  if (rank == 1) MPI_Barrier(comm);
  for (int i = 0; i < REQUESTS; i++) requests[i] = pair_request(&data[i], 1, 1, comm);
  if (rank == 0) fill(data, REQUESTS, 3);
  MPI_Startall(REQUESTS, requests);
  for (int i = 0; rank == 0 && i < REQUESTS; i++) MPI_Pready(0, requests[i]);
  if (rank == 0) MPI_Barrier(comm);
  MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
  CHECK_FILLED(data, REQUESTS, 3);
  for (int i = 0; i < REQUESTS; i++) MPI_Request_free(&requests[i]);
}

CASE(requests_may_be_left_to_finalization, .ranks = 2) {
  static int data[PARTS * LARGE];
  MPI_Request request = pair_request(data, PARTS, LARGE, comm);
  check_transfer(&request, data, PARTS, LARGE, 1);
}

CASE(buffer_goes_before_its_idle_request, .ranks = 2) {
  const size_t bytes = sizeof(int[PARTS][LARGE]);
  int* data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MPI_Request request = pair_request(data, PARTS, LARGE, comm);
  check_transfer(&request, data, PARTS, LARGE, 7);
  munmap(data, bytes);
  CHECK_EQ(MPI_Request_free(&request), MPI_SUCCESS);
}
