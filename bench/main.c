// godwit-bench: times standard MPI calls, checks their data, and prints a line for each case.
#define _GNU_SOURCE
#include <fnmatch.h>
#include <getopt.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measure.h"
#include "window.h"

enum { MAX_CASES = 512, EXIT_USAGE = 2 };

static const char usage[] =
    "usage: mpirun -n 2 godwit-bench [OPTION...] [PATTERN...]\n"
    "Runs the cases that match a pattern, such as p2p or 'rma/*/put/8', or all of them.\n"
    "Cases with threads run only when no others are chosen: '*/threads'.\n"
    "  --list       print the cases' names, without starting MPI\n"
    "  --scale X    sample X times as long; 0 only checks the data\n"
    "  --limit S    give up when a batch of rounds takes S seconds (20; 0 for never)\n"
    "  --pin        bind rank N to the Nth allowed core, for launchers that do not bind\n"
    "  --json       print every sample, as one JSON object a line\n";

typedef struct {
  bool list;
  bool pin;
  bool json;
  double scale;
  unsigned limit;
  char** patterns;  // Ends with a null pointer.
} Options;

Job job;
static Options options = {.scale = 1, .limit = 20};
static Case cases[MAX_CASES];
static int case_count;

static bool is_chosen(const char* name) {
  for (char** pattern = options.patterns; *pattern != NULL; ++pattern) {
    if (fnmatch(*pattern, name, FNM_LEADING_DIR) == 0) return true;
  }
  return *options.patterns == NULL;
}

void add_case(Case added, const char* name_format, ...) {
  va_list arguments;
  va_start(arguments, name_format);
  vsnprintf(added.name, sizeof added.name, name_format, arguments);
  va_end(arguments);
  if (case_count == MAX_CASES) abort();
  if (is_chosen(added.name)) cases[case_count++] = added;
}

static void choose_cases(void) {
  add_floor_cases();
  for (int memory = 0; memory < MEMORY_KINDS; ++memory) {
    add_transfer_cases(memory);
    add_atomic_cases(memory);
    add_epoch_cases(memory);
  }
  add_ping_pong_cases();
  add_stream_cases();
  add_partitioned_cases();
  add_matrix_case();
  add_hash_table_case();
  add_halo_case();
  add_case((Case){.kernel = NULL}, "startup");  // MPI_Init and MPI_Finalize, which main times.
}

static double amount(const char* text) {
  char* end;
  const double value = strtod(text, &end);
  if (end != text && *end == '\0' && value >= 0 && value <= 1e6) return value;
  fprintf(stderr, "godwit-bench: '%s' is not a number from 0 to 1000000\n", text);
  exit(EXIT_USAGE);
}

static void parse_options(int argc, char** argv) {
  static const struct option known[] = {{"list", no_argument, NULL, 'l'},
                                        {"scale", required_argument, NULL, 's'},
                                        {"limit", required_argument, NULL, 't'},
                                        {"pin", no_argument, NULL, 'p'},
                                        {"json", no_argument, NULL, 'j'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
    switch (option) {
      case 'l': options.list = true; break;
      case 's': options.scale = amount(optarg); break;
      case 't': options.limit = (unsigned)amount(optarg); break;
      case 'p': options.pin = true; break;
      case 'j': options.json = true; break;
      case 'h': fputs(usage, stdout); exit(EXIT_SUCCESS);
      default: fputs(usage, stderr); exit(EXIT_USAGE);
    }
  }
  options.patterns = argv + optind;
}

static void pin_to_core(void) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
  int before = job.rank % CPU_COUNT(&cores);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && before-- != 0) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof cores, &cores);
}

static void print_json(const char* name, const Measurement* result) {
  printf("{\"case\":\"%s\",\"failure\":\"%s\",\"samples\":[", name,
         result->right ? "" : "gave wrong data");
  for (int i = 0; i < result->count; ++i) {
    const Sample* sample = &result->samples[i];
    printf("%s[%.2f,%.1f,%.1f]", i > 0 ? "," : "", sample->nanoseconds, sample->crossing_before,
           sample->crossing_after);
  }
  puts("]}");
}

static void print_row(const char* name, const Measurement* result) {
  if (!result->right || options.scale == 0) {
    printf("%-40s %s\n", name, result->right ? "right" : "WRONG DATA");
    return;
  }
  double times[MAX_SAMPLES];
  double crossings[MAX_SAMPLES];
  for (int i = 0; i < result->count; ++i) {
    times[i] = result->samples[i].nanoseconds;
    crossings[i] = result->samples[i].crossing_after;
  }
  const double typical = median(times, result->count);
  printf("%-40s %12.1f ns   least %12.1f", name, typical, times[0]);
  if (median(crossings, result->count) > 0) {
    printf("   crossing %.0f to %.0f", crossings[0], crossings[result->count - 1]);
  }
  putchar('\n');
}

static void report(const char* name, const Measurement* result) {
  if (job.rank != 0) return;
  (options.json ? print_json : print_row)(name, result);
  fflush(stdout);
}

static bool needs_threads(const Case* chosen) { return strstr(chosen->name, "/threads") != NULL; }

// MPI_THREAD_MULTIPLE slows some libraries down, so the other cases never run under it.
static int thread_level(void) {
  for (int i = 0; i < case_count; ++i) {
    if (!needs_threads(&cases[i])) return MPI_THREAD_SINGLE;
  }
  return MPI_THREAD_MULTIPLE;
}

static int run_cases(bool threads) {
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.size);
  if (job.size % 2 != 0) {
    if (job.rank == 0) fputs("godwit-bench: ranks work in pairs: start an even number\n", stderr);
    return EXIT_USAGE;
  }
  job.first = job.rank < job.size / 2;
  job.partner = (job.rank + job.size / 2) % job.size;
  if (options.pin) pin_to_core();
  if (options.scale > 0) prepare_crossing();
  if (options.json && job.rank == 0) {
    printf("{\"ranks\":%d}\n", job.size);
    fflush(stdout);
  }
  int status = EXIT_SUCCESS;
  for (int i = 0; i < case_count; ++i) {
    if (cases[i].kernel == NULL || needs_threads(&cases[i]) != threads) continue;
    const Measurement result = measure(&cases[i], options.scale, options.limit);
    report(cases[i].name, &result);
    if (!result.right) status = EXIT_FAILURE;
  }
  return status;
}

int main(int argc, char** argv) {
  parse_options(argc, argv);
  choose_cases();
  if (case_count == 0) {
    fputs("godwit-bench: no case matches; --list prints their names\n", stderr);
    return EXIT_USAGE;
  }
  if (options.list) {
    for (int i = 0; i < case_count; ++i) puts(cases[i].name);
    return EXIT_SUCCESS;
  }
  const int wanted = thread_level();
  int provided;
  double startup = -now();
  MPI_Init_thread(NULL, NULL, wanted, &provided);
  startup += now();
  int status = EXIT_FAILURE;
  if (provided >= wanted) {
    status = run_cases(wanted == MPI_THREAD_MULTIPLE);
  } else {
    fputs("godwit-bench: this MPI library lacks MPI_THREAD_MULTIPLE\n", stderr);
  }
  startup -= now();
  MPI_Finalize();
  startup += now();
  if (status == EXIT_SUCCESS && is_chosen("startup")) {
    report("startup", &(Measurement){.right = true, .count = 1, .samples = {{1e9 * startup}}});
  }
  return status;
}
