#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

#include "internal.h"

static const char* case_name = "start-up";
static char variant[96], step[160];

static void put_text(const char* text) {
  if (write(STDERR_FILENO, text, strlen(text)) < 0) _exit(1);
}

static void on_timeout(int signal_number) {
  (void)signal_number;
  const char* parts[] = {"FAILED ", case_name, " [", variant, "; ", step, "]: out of time\n"};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) put_text(parts[i]);
  _exit(1);
}

void restart_watchdog(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timeout}, NULL);
  alarm((unsigned)option_number("timeout", 120));
}

void enter_case(const char* name) {
  case_name = name;
  variant[0] = step[0] = '\0';
  restart_watchdog();
}

void set_variant(const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(variant, sizeof variant, format, values);
  va_end(values);
  step[0] = '\0';
}

void set_step(const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(step, sizeof step, format, values);
  va_end(values);
}

void fail(const char* file, int line, const char* format, ...) {
  char why[512];
  va_list values;
  va_start(values, format);
  vsnprintf(why, sizeof why, format, values);
  va_end(values);
  fprintf(stderr, "FAILED %s [%s; %s] on rank %d of %d, %s:%d: %s\n", case_name, variant, step,
          rank, size, basename(file), line, why);
  _exit(1);  // mpirun ends the other ranks. MPI_Abort would rely on the code under test.
}

void check_equal(const char* file, int line, const char* what, long long got, long long want) {
  if (got != want) fail(file, line, "%s is %lld, expected %lld", what, got, want);
}

void check_class(const char* file, int line, const char* what, int code, int want) {
  int got, length;
  char got_text[MPI_MAX_ERROR_STRING], want_text[MPI_MAX_ERROR_STRING];
  MPI_Error_class(code, &got);
  if (got == want) return;
  MPI_Error_string(got, got_text, &length);
  MPI_Error_string(want, want_text, &length);
  fail(file, line, "%s gave '%s', expected '%s'", what, got_text, want_text);
}

void check_series(const char* file, int line, const char* what, const int* data, long count,
                  int first, int increment) {
  for (long i = 0; i < count; i++) {
    const int want = (int)(first + i * increment);
    if (data[i] != want) {
      fail(file, line, "element %ld of %ld in %s is %d, expected %d", i, count, what, data[i],
           want);
    }
  }
}

// Not periodic in any power of two, so a misplaced page or fragment shows.
static unsigned char byte_at(size_t index, int seed) {
  return (unsigned char)(((index + 1) * 0x9E3779B97F4A7C15U >> 56) + (unsigned)seed);
}

void fill_bytes(void* data, size_t count, int seed) {
  for (size_t i = 0; i < count; i++) ((unsigned char*)data)[i] = byte_at(i, seed);
}

void check_bytes(const char* file, int line, const char* what, const void* data, size_t count,
                 int seed) {
  const unsigned char* bytes = data;
  for (size_t i = 0; i < count; i++) {
    if (bytes[i] != byte_at(i, seed)) {
      fail(file, line, "byte %zu of %zu in %s is %d, expected %d", i, count, what, bytes[i],
           byte_at(i, seed));
    }
  }
}
