// Partitioned communication. Each block of a ball is one partition, readied by a call of its own.
#include <pthread.h>
#include <stdlib.h>

#include "ball.h"

typedef enum { PING_PONG, THREADS, HALO } Variant;

enum { NEIGHBOURS = 26 };

static Variant variant;
static int ball_count;
static Ball balls[NEIGHBOURS];
static MPI_Request sends[NEIGHBOURS];
static MPI_Request receives[NEIGHBOURS];
static pthread_barrier_t both_threads;

// The 6 faces, 12 edges and 8 corners of a cube of 32 cells a side.
static Shape halo_shape(int neighbour) {
  if (neighbour < 6) return (Shape){32, 32, 32};
  return neighbour < 18 ? (Shape){4, 8, 8} : contiguous(1);
}

static void open_partitioned(const Case* self) {
  variant = self->variant;
  ball_count = variant == HALO ? NEIGHBOURS : 1;
  for (int i = 0; i < ball_count; ++i) {
    const Shape shape = variant == HALO ? halo_shape(i) : self->shape;
    balls[i] = make_ball(shape);
    MPI_Psend_init(balls[i].words, shape.blocks, shape.words, MPI_DOUBLE, job.partner, i,
                   MPI_COMM_WORLD, MPI_INFO_NULL, &sends[i]);
    MPI_Precv_init(balls[i].words, shape.blocks, shape.words, MPI_DOUBLE, job.partner, i,
                   MPI_COMM_WORLD, MPI_INFO_NULL, &receives[i]);
  }
  pthread_barrier_init(&both_threads, NULL, 2);
}

static void reset_partitioned(const Case* self) {
  (void)self;
  for (int i = 0; i < ball_count; ++i) reset_ball(&balls[i]);
}

static void ready(int ball, int begin, int end) {
  MPI_Request request = sends[ball];
  for (int partition = begin; partition < end; ++partition) MPI_Pready(partition, request);
}

static void ready_half(int thread) {
  const int half = balls[0].shape.blocks / 2;
  pthread_barrier_wait(&both_threads);
  ready(0, thread * half, (thread + 1) * half);
  pthread_barrier_wait(&both_threads);
}

// Not MPI_Startall, which hangs in stock Open MPI and would leave the halo without those peers.
static void start(MPI_Request* requests) {
  for (int i = 0; i < ball_count; ++i) MPI_Start(&requests[i]);
}

static void send_balls(void) {
  start(sends);
  for (int i = 0; i < ball_count; ++i) {
    hit(&balls[i]);
    if (variant == THREADS) {
      ready_half(0);
    } else {
      ready(i, 0, balls[i].shape.blocks);
    }
  }
  MPI_Waitall(ball_count, sends, MPI_STATUSES_IGNORE);
}

static void receive_balls(void) {
  start(receives);
  MPI_Waitall(ball_count, receives, MPI_STATUSES_IGNORE);
}

static void run_thread(int thread, long rounds) {
  for (long round = 0; round < rounds; ++round) {
    if (thread > 0) {
      ready_half(thread);
      continue;
    }
    if (!balls[0].serves) receive_balls();
    send_balls();
    if (balls[0].serves) receive_balls();
  }
}

static void run_partitioned(const Case* self, long rounds) {
  if (self->variant == THREADS) {
    run_on_two_threads(run_thread, rounds);
  } else {
    run_thread(0, rounds);
  }
}

static bool verify_partitioned(const Case* self, long rounds) {
  (void)self;
  for (int i = 0; i < ball_count; ++i) {
    if (!ball_is_whole(&balls[i], rounds)) return false;
  }
  return true;
}

static void close_partitioned(const Case* self) {
  (void)self;
  for (int i = 0; i < ball_count; ++i) {
    MPI_Request_free(&sends[i]);
    MPI_Request_free(&receives[i]);
    free(balls[i].words);
  }
  pthread_barrier_destroy(&both_threads);
}

static Case make_case(Variant chosen, int partitions, int bytes) {
  static const Kernel kernel = {open_partitioned, reset_partitioned, run_partitioned,
                                verify_partitioned, close_partitioned};
  const int words = bytes / (int)sizeof(double);
  return (Case){.kernel = &kernel,
                .seconds = 0.12,
                .steps = 2,
                .variant = chosen,
                .shape = {partitions, words, words}};
}

void add_partitioned_cases(void) {
  static const struct {
    int partitions;
    int bytes;
  } cuts[] = {{1, 8},     {1, 64000},     {1, 256 * KIB}, {1, 1000 * KIB},
              {8, 8},     {8, 256 * KIB}, {32, 8 * KIB},  {100, 512},
              {1000, 64}, {1000, KIB},    {10000, 8},     {10000, 256}};
  for (size_t i = 0; i < sizeof cuts / sizeof *cuts; ++i) {
    const Case added = make_case(PING_PONG, cuts[i].partitions, cuts[i].bytes);
    add_case(added, "part/%dx%s", added.shape.blocks, size_name(added.shape.words));
  }
  add_case(make_case(HALO, 0, 0), "part/halo");
  add_case(make_case(THREADS, 512, 512), "part/threads/512x512");
}
