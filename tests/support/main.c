#include "internal.h"

static Case* cases;

// Sorted by name, so that the order does not depend on the linker.
void register_case(Case* added) {
  Case** link = &cases;
  while (*link && strcmp((*link)->name, added->name) < 0) link = &(*link)->following;
  added->following = *link;
  *link = added;
}

static bool named_in(const Case* entry, const char* list) {
  return list_has(list, entry->name) || lists_meet(entry->tags, list);
}

static bool selected(const Case* entry, int job_size) {
  const char* only = option("only");
  if (only ? !named_in(entry, only) : lists_meet(entry->tags, "huge,on_request")) return false;
  if (list_has(entry->tags, "threads") && !option("threads")) return false;
  return !named_in(entry, option("except")) && job_size >= entry->ranks &&
         job_size >= entry->min_ranks;
}

// A misspelt word would otherwise shrink a run unnoticed.
static void check_selection(const char* list) {
  if (!list) return;
  char *copy = strdup(list), *rest = copy;
  for (const char* word; (word = strsep(&rest, ","));) {
    const Case* entry = cases;
    while (entry && !named_in(entry, word)) entry = entry->following;
    CHECK(entry, "no case has the name or tag '%s'; --list shows them", word);
  }
  free(copy);
}

static void use_communicator(MPI_Comm members) {
  comm = members;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
}

static void run_case(const Case* entry) {
  enter_case(entry->name);
  if (entry->ranks == 0 || entry->ranks == size) {
    entry->run();
  } else {
    // Groups interleave, so that on two nodes each has ranks on both.
    const int groups = size / entry->ranks;
    MPI_Comm group;
    MPI_Comm_split(comm, rank < groups * entry->ranks ? rank % groups : MPI_UNDEFINED, rank,
                   &group);
    if (group != MPI_COMM_NULL) {
      use_communicator(group);
      entry->run();
      MPI_Comm_free(&group);
      use_communicator(MPI_COMM_WORLD);
    }
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
  MPI_Barrier(MPI_COMM_WORLD);
}

static int run_selected(void) {
  int count = 0;
  for (const Case* entry = cases; entry; entry = entry->following) {
    if (!selected(entry, size)) continue;
    const bool report = rank == 0 && option("verbose");
    const double begin = now();
    if (report) fprintf(stderr, "case %s\n", entry->name);
    run_case(entry);
    if (report) fprintf(stderr, "%8.1f ms  %s\n", (now() - begin) * 1e3, entry->name);
    count++;
  }
  return count;
}

int main(int argc, char** argv) {
  keep_arguments(argc, argv);
  if (option("list")) {
    for (const Case* entry = cases; entry; entry = entry->following) {
      printf("%-40s %s\n", entry->name, entry->tags ? entry->tags : "");
    }
    return 0;
  }
  check_selection(option("only"));

  const int level = option("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided;
  restart_watchdog();
  MPI_Init_thread(&argc, &argv, level, &provided);
  use_communicator(MPI_COMM_WORLD);
  CHECK(provided >= level, "MPI_THREAD_MULTIPLE is not provided");
  CHECK(size <= MAX_RANKS, "the cases take at most %d ranks", MAX_RANKS);

  const int count = run_selected();
  enter_case("expectations");
  CHECK(count > 0, "no case is selected at this size and thread level");
  check_expectations(option("expect"));

  enter_case("shut-down");
  close_counters();
  CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
  if (rank == 0) printf("%d cases passed on %d ranks\n", count, size);
  return 0;
}
