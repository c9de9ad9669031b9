// Each way to synchronise, around one small put; and the whole life of a window.
#include "window.h"

typedef enum { FENCE, POST_START, LOCK_EXCLUSIVE, LOCK_SHARED, LOCK_ALL, MODES } Mode;

// Rounds take turns between two cache lines, so a target reads one while the other is written.
enum { SLOT_WORDS = 16, WINDOW_BYTES = 64 * KIB };

static Window window;
static MPI_Group partner;
static bool wrong;

static size_t slot(long round) { return (size_t)(round % 2) * SLOT_WORDS; }

static void put(const double* value, long round) {
  MPI_Put(value, 1, MPI_DOUBLE, job.partner, word_at(&window, job.partner, slot(round)), 1,
          MPI_DOUBLE, window.handle);
}

static void expect_arrival(long round) {
  if (((const double*)window.local)[slot(round)] != pattern(round)) wrong = true;
}

static void open_epochs(const Case* self) {
  MPI_Group world;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 1, &job.partner, &partner);
  MPI_Group_free(&world);
  window = open_window(self->memory, WINDOW_BYTES);
  if (self->variant == FENCE) MPI_Win_fence(0, window.handle);
}

static void reset_epochs(const Case* self) {
  (void)self;
  wrong = false;
}

static inline void run_epoch(Mode mode, long round) {
  const double value = pattern(round);
  MPI_Win win = window.handle;
  switch (mode) {
    case FENCE:
      put(&value, round);
      MPI_Win_fence(0, win);
      expect_arrival(round);
      break;
    case POST_START:
      MPI_Win_post(partner, 0, win);
      MPI_Win_start(partner, 0, win);
      put(&value, round);
      MPI_Win_complete(win);
      MPI_Win_wait(win);
      expect_arrival(round);
      break;
    case LOCK_ALL:
      MPI_Win_lock_all(0, win);
      put(&value, round);
      MPI_Win_unlock_all(win);
      break;
    default:
      MPI_Win_lock(mode == LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, job.partner, 0, win);
      put(&value, round);
      MPI_Win_unlock(job.partner, win);
  }
}

static bool is_passive(Mode mode) { return mode >= LOCK_EXCLUSIVE; }

static void run_epochs(const Case* self, long rounds) {
  if (is_passive(self->variant) && !job.first) return;
  for (long round = 0; round < rounds; ++round) run_epoch(self->variant, round);
}

static bool verify_epochs(const Case* self, long rounds) {
  if (self->variant == FENCE) MPI_Win_fence(0, window.handle);  // The next batch reuses the slots.
  if (is_passive(self->variant) && !job.first) {
    MPI_Win_lock(MPI_LOCK_SHARED, job.rank, 0, window.handle);
    expect_arrival(rounds - 1);
    MPI_Win_unlock(job.rank, window.handle);
  }
  return !wrong;
}

static void close_epochs(const Case* self) {
  if (self->variant == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
  close_window(&window);
  MPI_Group_free(&partner);
}

// A window is used once, so that set-up which a library puts off is counted too.
static void run_lives(const Case* self, long rounds) {
  for (long round = 0; round < rounds; ++round) {
    const double value = pattern(round);
    window = open_window(self->memory, WINDOW_BYTES);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window.handle);
    put(&value, round);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
    expect_arrival(round);
    close_window(&window);
  }
}

static bool verify_lives(const Case* self, long rounds) {
  (void)self;
  (void)rounds;
  return !wrong;
}

void add_epoch_cases(int memory) {
  static const Kernel epochs = {open_epochs, reset_epochs, run_epochs, verify_epochs, close_epochs};
  static const Kernel lives = {reset_epochs, reset_epochs, run_lives, verify_lives, reset_epochs};
  static const char* const names[] = {"fence", "post_start", "lock_exclusive", "lock_shared",
                                      "lock_all"};
  for (int mode = 0; mode < MODES; ++mode) {
    add_window_case((Case){.kernel = &epochs, .steps = 1, .variant = mode, .memory = memory},
                    "epoch", names[mode]);
  }
  add_window_case((Case){.kernel = &lives, .steps = 1, .memory = memory}, "window", "create");
}
