// Put, get and accumulate under lock_all. The origin's buffer is packed; the target's has a shape.
#include <stdlib.h>

#include "window.h"

typedef enum { PUT, GET, ACCUMULATE, RPUT, RGET, ATOMIC_READ, ATOMIC_WRITE } Call;

enum { BACKGROUND = -3, STREAM_DEPTH = 64, MAX_INDEXED_BLOCKS = 64 };

static Window window;
static double* packed;
static MPI_Datatype vector;
static bool stale;

static bool reads(Call call) { return call == GET || call == RGET || call == ATOMIC_READ; }

static void open_transfer(const Case* self) {
  window = open_locked_window(self->memory, span(self->shape) * sizeof(double));
  packed = allocate(payload(self->shape) * sizeof(double));
  vector = vector_of(self->shape);
}

static void reset_transfer(const Case* self) {
  const Shape shape = self->shape;
  stale = false;
  if (job.first && reads(self->variant)) {
    fill_with(packed, payload(shape), BACKGROUND);
  } else if (job.first) {
    fill_pattern(packed, payload(shape));
  } else if (reads(self->variant)) {
    fill_pattern(window.local, span(shape));
  } else {
    fill_with(window.local, span(shape), BACKGROUND);
  }
  MPI_Win_sync(window.handle);
}

static inline void issue(Call call, double* data, int words, MPI_Aint where, int count,
                         MPI_Datatype type) {
  const int target = job.partner;
  MPI_Win win = window.handle;
  MPI_Request request;
  switch (call) {
    case PUT: MPI_Put(data, words, MPI_DOUBLE, target, where, count, type, win); break;
    case GET: MPI_Get(data, words, MPI_DOUBLE, target, where, count, type, win); break;
    case ACCUMULATE:
      MPI_Accumulate(data, words, MPI_DOUBLE, target, where, count, type, MPI_SUM, win);
      break;
    case RPUT:
      MPI_Rput(data, words, MPI_DOUBLE, target, where, count, type, win, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      break;
    case RGET:
      MPI_Rget(data, words, MPI_DOUBLE, target, where, count, type, win, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      break;
    case ATOMIC_READ:
      MPI_Get_accumulate(NULL, 0, MPI_DOUBLE, data, words, MPI_DOUBLE, target, where, count, type,
                         MPI_NO_OP, win);
      break;
    case ATOMIC_WRITE:
      MPI_Accumulate(data, words, MPI_DOUBLE, target, where, count, type, MPI_REPLACE, win);
      break;
  }
}

// The first word changes in every round, so that no round can be skipped unseen.
static inline void begin_round(long round) { packed[0] = (double)-round; }

static inline void end_round(Call call) {
  if (call != RGET) MPI_Win_flush(job.partner, window.handle);
  if (reads(call) && packed[0] != pattern(0)) stale = true;
}

static void run_single(const Case* self, long rounds) {
  if (!job.first) return;
  const Call call = self->variant;
  const int words = (int)payload(self->shape);
  const int count = self->shape.blocks > 1 ? 1 : words;
  MPI_Datatype type = self->shape.blocks > 1 ? vector : MPI_DOUBLE;
  const MPI_Aint where = word_at(&window, job.partner, 0);
  for (long round = 1; round <= rounds; ++round) {
    begin_round(round);
    issue(call, packed, words, where, count, type);
    end_round(call);
  }
}

// One operation for each block, and one flush for them all.
static void run_stream(const Case* self, long rounds) {
  const Shape shape = self->shape;
  const Call call = self->variant;
  const MPI_Aint base = word_at(&window, job.partner, 0);
  for (long round = 1; job.first && round <= rounds; ++round) {
    begin_round(round);
    for (long block = 0; block < shape.blocks; ++block) {
      issue(call, packed + block * shape.words, shape.words, base + block * shape.stride * 8,
            shape.words, MPI_DOUBLE);
    }
    end_round(call);
  }
}

// A datatype made and freed for each operation, as global-array libraries do.
static void run_indexed(const Case* self, long rounds) {
  const Shape shape = self->shape;
  int lengths[MAX_INDEXED_BLOCKS];
  int starts[MAX_INDEXED_BLOCKS];
  for (int block = 0; block < shape.blocks; ++block) {
    lengths[block] = shape.words;
    starts[block] = block * shape.stride;
  }
  for (long round = 1; job.first && round <= rounds; ++round) {
    MPI_Datatype type;
    MPI_Type_indexed(shape.blocks, lengths, starts, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    begin_round(round);
    issue(self->variant, packed, (int)payload(shape), word_at(&window, job.partner, 0), 1, type);
    MPI_Type_free(&type);
    end_round(self->variant);
  }
}

static bool origin_has_read(Shape shape) {
  for (size_t block = 0; block < (size_t)shape.blocks; ++block) {
    for (int i = 0; i < shape.words; ++i) {
      if (packed[block * shape.words + i] != pattern(block * shape.stride + i)) return false;
    }
  }
  return !stale;
}

static bool target_is_written(Shape shape, bool summed, double rounds) {
  const double* words = window.local;
  const double start = summed ? BACKGROUND : 0;
  const double times = summed ? rounds : 1;
  if (words[0] != start - (summed ? rounds * (rounds + 1) / 2 : rounds)) return false;
  for (size_t block = 0; block < (size_t)shape.blocks; ++block) {
    for (int i = block == 0; i < shape.stride; ++i) {
      const double expected =
          i < shape.words ? start + times * pattern(block * shape.words + i) : BACKGROUND;
      if (words[block * shape.stride + i] != expected) return false;
    }
  }
  return true;
}

static bool verify_transfer(const Case* self, long rounds) {
  MPI_Win_sync(window.handle);
  if (reads(self->variant)) return !job.first || origin_has_read(self->shape);
  return job.first || target_is_written(self->shape, self->variant == ACCUMULATE, (double)rounds);
}

static void close_transfer(const Case* self) {
  (void)self;
  MPI_Type_free(&vector);
  close_locked_window(&window);
  free(packed);
}

static const Kernel single = {open_transfer, reset_transfer, run_single, verify_transfer,
                              close_transfer};
static const Kernel stream = {open_transfer, reset_transfer, run_stream, verify_transfer,
                              close_transfer};
static const Kernel indexed = {open_transfer, reset_transfer, run_indexed, verify_transfer,
                               close_transfer};

static void add(int memory, const Kernel* kernel, Call call, Shape shape, const char* detail) {
  static const char* const names[] = {"put",  "get",         "accumulate",  "rput",
                                      "rget", "atomic_read", "atomic_write"};
  const int steps = kernel == &stream ? shape.blocks : 1;
  add_window_case(
      (Case){.kernel = kernel, .steps = steps, .variant = call, .memory = memory, .shape = shape},
      names[call], detail);
}

void add_transfer_cases(int memory) {
  static const int sizes[] = {8, 256, 8 * KIB, 256 * KIB, 4 * MIB};
  for (Call call = PUT; call <= ACCUMULATE; ++call) {
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; ++i) {
      const int words = sizes[i] / (int)sizeof(double);
      add(memory, &single, call, contiguous(words), size_name(words));
    }
    add(memory, &stream, call, (Shape){STREAM_DEPTH, 1, 2}, "stream_8");
    add(memory, &stream, call, (Shape){STREAM_DEPTH, KIB, KIB}, "stream_8K");
    add(memory, &single, call, (Shape){32, 32, 200}, "tile");
    add(memory, &single, call, (Shape){256, 1, 200}, "column");
  }
  add(memory, &indexed, PUT, (Shape){16, 4, 25}, "indexed");
  for (Call call = RPUT; call <= ATOMIC_WRITE; ++call) {
    add(memory, &single, call, contiguous(1), "8");
  }
}
