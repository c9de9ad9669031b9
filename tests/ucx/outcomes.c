// Forces each outcome of the UCX call that completes a request. The program defines the two UCX
// functions itself, so the component's calls come here first.
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include "harness.h"

typedef enum { NATURAL, DONE, PENDING, FAILED, FAILED_LATER, UNSUPPORTED } Outcome;
enum { COUNT = 5000 };

static Outcome forced_flush, forced_atomic;
static int times_forced;
static ucp_worker_h worker;
static ucp_send_nbx_callback_t components_callback;

// POSIX lets a function's address pass through void*.
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params,
                               ucp_worker_h* worker_p) {
  const ucs_status_t status = REAL(ucp_worker_create)(context, params, worker_p);
  worker = *worker_p;
  return status;
}

static void report_failure(void* request, ucs_status_t status, void* data) {
  CHECK_EQ(status, UCS_OK);
  components_callback(request, UCS_ERR_IO_ERROR, data);
}

static ucp_request_param_t adapted(Outcome outcome, const ucp_request_param_t* given) {
  ucp_request_param_t param = *given;
  if (outcome == FAILED_LATER) {
    components_callback = param.cb.send;
    param.cb.send = report_failure;
  } else if (outcome != NATURAL && outcome != PENDING) {
    param.op_attr_mask &= ~UCP_OP_ATTR_FIELD_CALLBACK;
  }
  return param;
}

static ucs_status_ptr_t conclude(Outcome outcome, ucs_status_ptr_t request) {
  if (outcome == NATURAL) return request;
  // Over tcp the call waits for the target's answer, so it is pending by itself.
  CHECK(UCS_PTR_IS_PTR(request), "UCX did not leave the call pending");
  ++times_forced;
  if (outcome == PENDING || outcome == FAILED_LATER) return request;
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
  ucp_request_free(request);
  if (outcome == DONE) return NULL;
  return UCS_STATUS_PTR(outcome == FAILED ? UCS_ERR_IO_ERROR : UCS_ERR_UNSUPPORTED);
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t* param) {
  const ucp_request_param_t own = adapted(forced_flush, param);
  return conclude(forced_flush, REAL(ucp_ep_flush_nbx)(ep, &own));
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t* param) {
  const ucp_request_param_t own = adapted(forced_atomic, param);
  return conclude(forced_atomic,
                  REAL(ucp_atomic_op_nbx)(ep, opcode, buffer, count, remote_addr, rkey, &own));
}

static Outcome forced_get;

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t* param) {
  const ucp_request_param_t own = adapted(forced_get, param);
  return conclude(forced_get, REAL(ucp_get_nbx)(ep, buffer, count, remote_addr, rkey, &own));
}

static bool by_flush(void) { return strcmp(option("method"), "flush") == 0; }

/// Rank 0 runs `origin` in an epoch whose first contact has been made.
static void in_epoch(void (*origin)(MPI_Win, Outcome), Outcome outcome) {
  int* memory = NULL;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &memory, &window);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  fill(memory, COUNT, 100);
  MPI_Barrier(comm);
  if (rank == 0) {
    int first = 0;
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Get(&first, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    MPI_Win_flush(1, window);
    times_forced = 0;
    origin(window, outcome);
    CHECK_EQ(times_forced, 1);
    MPI_Win_unlock(1, window);
  }
  MPI_Barrier(comm);
  MPI_Win_free(&window);
}

static bool fails(Outcome outcome) { return outcome == FAILED || outcome == FAILED_LATER; }

/// MPI_Waitall leaves each request's error in its status.
static void await(MPI_Request* request, Outcome outcome) {
  MPI_Status status;
  CHECK_CLASS(MPI_Waitall(1, request, &status), fails(outcome) ? MPI_ERR_IN_STATUS : MPI_SUCCESS);
  if (fails(outcome)) CHECK(status.MPI_ERROR != MPI_SUCCESS, "the status hides the failure");
}

static void put_and_reuse(MPI_Win window, Outcome outcome) {
  static int data[COUNT];
  fill(data, COUNT, 7);
  const unsigned long long atomics = counter("godwit_ucx_atomics");
  const unsigned long long flushes = counter("godwit_ucx_request_flushes");
  const bool flush_serves = by_flush() && outcome != UNSUPPORTED;

  *(by_flush() ? &forced_flush : &forced_atomic) = outcome;
  MPI_Request request = MPI_REQUEST_NULL;
  CHECK_CLASS(MPI_Rput(data, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, window, &request), MPI_SUCCESS);
  CHECK(request != MPI_REQUEST_NULL, "success without a request");
  await(&request, outcome);
  forced_flush = forced_atomic = NATURAL;
  CHECK_EQ(counter("godwit_ucx_atomics") - atomics, flush_serves ? 0 : 1);
  CHECK_EQ(counter("godwit_ucx_request_flushes") - flushes, flush_serves ? 1 : 0);
  if (fails(outcome)) return;

  fill_with(data, COUNT, -1);
  MPI_Win_flush(1, window);
  MPI_Get(data, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, window);
  MPI_Win_flush(1, window);
  CHECK_FILLED(data, COUNT, 7);
}

static void get_and_look(MPI_Win window, Outcome outcome) {
  static int data[COUNT];
  fill_with(data, COUNT, -1);
  const unsigned long long atomics = counter("godwit_ucx_atomics");
  forced_get = outcome;
  MPI_Request request = MPI_REQUEST_NULL;
  CHECK_CLASS(MPI_Rget(data, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, window, &request), MPI_SUCCESS);
  await(&request, outcome);
  forced_get = NATURAL;
  CHECK_EQ(counter("godwit_ucx_atomics"), atomics);
  if (!fails(outcome)) CHECK_FILLED(data, COUNT, 100);
}

static void with_each_outcome(void (*origin)(MPI_Win, Outcome)) {
  static const char* const names[] = {
      [DONE] = "done", [PENDING] = "pending", [FAILED] = "failed", [FAILED_LATER] = "failed later"};
  for (Outcome outcome = DONE; outcome <= FAILED_LATER; ++outcome) {
    set_variant("%s", names[outcome]);
    in_epoch(origin, outcome);
  }
}

CASE(get_has_its_data, .ranks = 2) { with_each_outcome(get_and_look); }

CASE(put_releases_its_buffer, .ranks = 2) { with_each_outcome(put_and_reuse); }

// Cases run in the order of their names, and the change of method lasts.
CASE(without_a_flush_the_atomic_serves, .ranks = 2, .tags = "flush_only") {
  in_epoch(put_and_reuse, UNSUPPORTED);
}
