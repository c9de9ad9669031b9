#include <ctype.h>

#include "internal.h"

static int argument_count;
static char** argument_list;

void keep_arguments(int count, char** arguments) {
  argument_count = count;
  argument_list = arguments;
}

const char* program_path(void) { return argument_list[0]; }

const char* option(const char* name) {
  const size_t length = strlen(name);
  for (int i = argument_count - 1; i > 0; i--) {
    const char* text = argument_list[i];
    if (strncmp(text, "--", 2) != 0 || strncmp(text + 2, name, length) != 0) continue;
    if (text[2 + length] == '=') return text + 3 + length;
    if (text[2 + length] == '\0') return "";
  }
  char variable[64];
  snprintf(variable, sizeof variable, "GODWIT_TEST_%s", name);
  for (char* c = variable; *c; c++) *c = (char)toupper(*c);
  return getenv(variable);
}

long option_number(const char* name, long otherwise) {
  const char* text = option(name);
  if (!text) return otherwise;
  char* end;
  const long value = strtol(text, &end, 10);
  CHECK(end != text && *end == '\0', "--%s needs a whole number, not '%s'", name, text);
  return value;
}

static bool has_word(const char* list, const char* word, size_t length) {
  while (list && *list) {
    const size_t span = strcspn(list, ",");
    if (span == length && strncmp(list, word, length) == 0) return true;
    list += span + (list[span] == ',');
  }
  return false;
}

bool list_has(const char* list, const char* word) { return has_word(list, word, strlen(word)); }

bool lists_meet(const char* left, const char* right) {
  while (left && *left) {
    const size_t span = strcspn(left, ",");
    if (has_word(right, left, span)) return true;
    left += span + (left[span] == ',');
  }
  return false;
}
