// One-way latency in each send mode, and of a small allreduce.
#include <stdlib.h>

#include "ball.h"

typedef enum { STANDARD, BUFFERED, SYNCHRONOUS, PERSISTENT } Mode;

static const double seconds = 0.1;

static Ball ball;
static MPI_Datatype type;
static int count;
static MPI_Request sending;
static MPI_Request receiving;

static void open_ping_pong(const Case* self) {
  const bool strided = self->shape.blocks > 1;
  ball = make_ball(self->shape);
  type = strided ? vector_of(self->shape) : MPI_DOUBLE;
  count = strided ? 1 : self->shape.words;
  if (self->variant == BUFFERED) {
    // A library may give the space back late, so there is room for many messages.
    const int bytes = 64 * (count * (int)sizeof(double) + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(allocate(bytes), bytes);
  } else if (self->variant == PERSISTENT) {
    MPI_Send_init(ball.words, count, type, job.partner, 0, MPI_COMM_WORLD, &sending);
    MPI_Recv_init(ball.words, count, type, job.partner, 0, MPI_COMM_WORLD, &receiving);
  }
}

static void reset_ping_pong(const Case* self) {
  (void)self;
  reset_ball(&ball);
}

static inline void start_and_wait(MPI_Request* request) {
  MPI_Start(request);
  MPI_Wait(request, MPI_STATUS_IGNORE);
}

static inline void send_ball(Mode mode) {
  hit(&ball);
  switch (mode) {
    case STANDARD: MPI_Send(ball.words, count, type, job.partner, 0, MPI_COMM_WORLD); break;
    case BUFFERED: MPI_Bsend(ball.words, count, type, job.partner, 0, MPI_COMM_WORLD); break;
    case SYNCHRONOUS: MPI_Ssend(ball.words, count, type, job.partner, 0, MPI_COMM_WORLD); break;
    case PERSISTENT: start_and_wait(&sending); break;
  }
}

static inline void receive_ball(Mode mode) {
  if (mode == PERSISTENT) {
    start_and_wait(&receiving);
  } else {
    MPI_Recv(ball.words, count, type, job.partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void run_ping_pong(const Case* self, long rounds) {
  const Mode mode = self->variant;
  for (long round = 0; round < rounds; ++round) {
    if (!ball.serves) receive_ball(mode);
    send_ball(mode);
    if (ball.serves) receive_ball(mode);
  }
}

// Each rank reads and writes the whole buffer between two hops, so none of it can stay in the cache
// of the core that copied it last. The changes cancel out over a round trip.
static void run_rewritten(const Case* self, long rounds) {
  (void)self;
  const double change = ball.serves ? 1 : -1;
  for (long round = 0; round < rounds; ++round) {
    if (!ball.serves) receive_ball(STANDARD);
    for (int word = 0; word < count; ++word) ball.words[word] += change;
    send_ball(STANDARD);
    if (ball.serves) receive_ball(STANDARD);
  }
}

static bool verify_ping_pong(const Case* self, long rounds) {
  (void)self;
  return ball_is_whole(&ball, rounds);
}

static void close_ping_pong(const Case* self) {
  if (self->variant == BUFFERED) {
    void* buffer;
    int bytes;
    MPI_Buffer_detach(&buffer, &bytes);
    free(buffer);
  } else if (self->variant == PERSISTENT) {
    MPI_Request_free(&sending);
    MPI_Request_free(&receiving);
  }
  if (type != MPI_DOUBLE) MPI_Type_free(&type);
  free(ball.words);
}

static long right_sums;

static void reset_allreduce(const Case* self) {
  (void)self;
  right_sums = 0;
}

static void run_allreduce(const Case* self, long rounds) {
  (void)self;
  for (long round = 0; round < rounds; ++round) {
    const double mine = pattern(round) + job.rank;
    double sum;
    MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    right_sums += sum == job.size * (pattern(round) + (job.size - 1) / 2.0);
  }
}

static bool verify_allreduce(const Case* self, long rounds) {
  (void)self;
  return right_sums == rounds;
}

static void add(Mode mode, Shape shape, const char* detail) {
  static const Kernel kernel = {open_ping_pong, reset_ping_pong, run_ping_pong, verify_ping_pong,
                                close_ping_pong};
  static const char* const names[] = {"send", "bsend", "ssend", "persistent"};
  add_case(
      (Case){.kernel = &kernel, .seconds = seconds, .steps = 2, .variant = mode, .shape = shape},
      "p2p/%s/%s", names[mode], detail);
}

void add_ping_pong_cases(void) {
  static const int sizes[] = {8, 128, KIB, 8 * KIB, 32 * KIB, 96 * KIB, 512 * KIB, 4 * MIB};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; ++i) {
    const int words = sizes[i] / (int)sizeof(double);
    add(STANDARD, contiguous(words), size_name(words));
  }
  add(STANDARD, (Shape){64, 64, 200}, "tile");
  add(STANDARD, (Shape){1024, 1, 40}, "column");
  for (Mode mode = BUFFERED; mode <= PERSISTENT; ++mode) {
    add(mode, contiguous(1), "8");
    add(mode, contiguous(KIB), "8K");
  }
  static const Kernel rewritten = {open_ping_pong, reset_ping_pong, run_rewritten, verify_ping_pong,
                                   close_ping_pong};
  for (int words = 6 * KIB; words <= 400 * KIB; words *= 4) {
    add_case(
        (Case){.kernel = &rewritten, .seconds = seconds, .steps = 2, .shape = contiguous(words)},
        "rewritten/%s", size_name(words));
  }
  static const Kernel allreduce = {reset_allreduce, reset_allreduce, run_allreduce,
                                   verify_allreduce, reset_allreduce};
  add_case((Case){.kernel = &allreduce, .seconds = seconds, .steps = 1}, "p2p/allreduce/8");
}
