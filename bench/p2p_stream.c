// Many messages in flight: their rate, their matching, and two threads sending them. Each block of
// the ball is one message, and the partner sends all of them back.
#include <sched.h>
#include <stdlib.h>

#include "ball.h"

typedef enum {
  IN_ORDER,
  POSTED,      // The receives are posted first, and the messages come in the opposite order.
  UNEXPECTED,  // The messages come first, and are received in the opposite order.
  THREADS,
} Order;

enum { MAX_MESSAGES = 2048, SIGNAL_TAG = MAX_MESSAGES, TESTS_BEFORE_YIELD = 200 };

typedef struct {
  _Alignas(128) Ball ball;
  MPI_Request requests[MAX_MESSAGES];
} Lane;

static Lane lanes[2];  // One for each thread.
static Order order;

static int lane_count(void) { return order == THREADS ? 2 : 1; }

static void open_stream(const Case* self) {
  order = self->variant;
  for (int lane = 0; lane < lane_count(); ++lane) lanes[lane].ball = make_ball(self->shape);
}

static void reset_stream(const Case* self) {
  (void)self;
  for (int lane = 0; lane < lane_count(); ++lane) reset_ball(&lanes[lane].ball);
}

static void finish(Lane* lane) {
  const int count = lane->ball.shape.blocks;
  if (order != THREADS) {
    MPI_Waitall(count, lane->requests, MPI_STATUSES_IGNORE);
    return;
  }
  // Threads may share a core, where a blocking wait would time the scheduler.
  for (int tests = 1, done = 0; !done; ++tests) {
    MPI_Testall(count, lane->requests, &done, MPI_STATUSES_IGNORE);
    if (!done && tests % TESTS_BEFORE_YIELD == 0) sched_yield();
  }
}

static void signal_partner(void) {
  MPI_Send(NULL, 0, MPI_BYTE, job.partner, SIGNAL_TAG, MPI_COMM_WORLD);
}

static void await_signal(void) {
  MPI_Recv(NULL, 0, MPI_BYTE, job.partner, SIGNAL_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static bool is_reversed(void) { return order == POSTED || order == UNEXPECTED; }

static void send_blocks(int thread) {
  Lane* lane = &lanes[thread];
  const Shape shape = lane->ball.shape;
  const bool reversed = is_reversed();
  hit(&lane->ball);
  if (order == POSTED) await_signal();
  for (int i = 0; i < shape.blocks; ++i) {
    const int block = reversed ? shape.blocks - 1 - i : i;
    MPI_Isend(lane->ball.words + (size_t)block * shape.stride, shape.words, MPI_DOUBLE, job.partner,
              reversed ? block : thread, MPI_COMM_WORLD, &lane->requests[i]);
  }
  if (order == UNEXPECTED) signal_partner();
  finish(lane);
}

static void receive_blocks(int thread) {
  Lane* lane = &lanes[thread];
  const Shape shape = lane->ball.shape;
  const bool reversed = is_reversed();
  if (order == UNEXPECTED) await_signal();
  for (int block = 0; block < shape.blocks; ++block) {
    MPI_Irecv(lane->ball.words + (size_t)block * shape.stride, shape.words, MPI_DOUBLE, job.partner,
              reversed ? block : thread, MPI_COMM_WORLD, &lane->requests[block]);
  }
  if (order == POSTED) signal_partner();
  finish(lane);
}

static void run_lane(int thread, long rounds) {
  const bool serves = lanes[thread].ball.serves;
  for (long round = 0; round < rounds; ++round) {
    if (!serves) receive_blocks(thread);
    send_blocks(thread);
    if (serves) receive_blocks(thread);
  }
}

static void run_stream(const Case* self, long rounds) {
  if (self->variant == THREADS) {
    run_on_two_threads(run_lane, rounds);
  } else {
    run_lane(0, rounds);
  }
}

static bool verify_stream(const Case* self, long rounds) {
  (void)self;
  for (int lane = 0; lane < lane_count(); ++lane) {
    if (!ball_is_whole(&lanes[lane].ball, rounds)) return false;
  }
  return true;
}

static void close_stream(const Case* self) {
  (void)self;
  for (int lane = 0; lane < lane_count(); ++lane) free(lanes[lane].ball.words);
}

static void add(const char* name, Order chosen, int messages, int bytes) {
  static const Kernel kernel = {open_stream, reset_stream, run_stream, verify_stream, close_stream};
  const int words = bytes / (int)sizeof(double);
  add_case((Case){.kernel = &kernel,
                  .seconds = 0.1,
                  .steps = 2 * messages * (chosen == THREADS ? 2 : 1),
                  .variant = chosen,
                  .shape = {messages, words, words}},
           "p2p/%s/%dx%s", name, messages, size_name(words));
}

void add_stream_cases(void) {
  add("stream", IN_ORDER, 64, 8);
  add("stream", IN_ORDER, 64, 2 * KIB);
  add("stream", IN_ORDER, 16, 64 * KIB);
  add("posted", POSTED, MAX_MESSAGES, 8);
  add("unexpected", UNEXPECTED, MAX_MESSAGES, 8);
  add("threads", THREADS, 64, 8);
}
