#include "internal.h"

static MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;

static void open_counters(void) {
  int level, provided;
  MPI_Query_thread(&level);  // Open MPI lets this call change the level of MPI itself.
  CHECK_EQ(MPI_T_init_thread(level, &provided), MPI_SUCCESS);
  CHECK_EQ(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
}

void close_counters(void) {
  if (session == MPI_T_PVAR_SESSION_NULL) return;
  MPI_T_pvar_session_free(&session);
  MPI_T_finalize();
}

unsigned long long counter(const char* name) {
  int index, count;
  unsigned long long value = 0;
  MPI_T_pvar_handle handle;
  if (session == MPI_T_PVAR_SESSION_NULL) open_counters();
  if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) != MPI_SUCCESS &&
      MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_GENERIC, &index) != MPI_SUCCESS) {
    return 0;
  }
  CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
  CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
  MPI_T_pvar_handle_free(session, &handle);
  return value;
}

unsigned long long counter_total(const char* name) {
  unsigned long long value = counter(name);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, comm);
  return value;
}

static void check_rule(char* rule) {
  char* sign = rule + strcspn(rule, "<=>");
  const int relation = *sign ? *sign : '>';
  char* end = sign;
  const unsigned long long bound = *sign ? strtoull(sign + 1, &end, 10) : 0;
  set_step("%s", rule);
  CHECK(*end == '\0', "a rule is NAME, NAME>N, NAME<N or NAME=N");
  *sign = '\0';

  unsigned long long total = 0;
  for (char* name; (name = strsep(&rule, "+"));) total += counter_total(name);
  const bool holds = relation == '>'   ? total > bound
                     : relation == '<' ? total < bound
                                       : total == bound;
  CHECK(holds, "the count is %llu", total);
}

void check_expectations(const char* rules) {
  if (!rules) return;
  char *copy = strdup(rules), *rest = copy;
  for (char* rule; (rule = strsep(&rest, ","));) check_rule(rule);
  free(copy);
}
