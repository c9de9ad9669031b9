#include "usage.h"

#include <dirent.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

long resident_bytes(void) {
  char pages[32] = "";
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*s %31s", pages) == 1, "cannot read /proc/self/statm");
  fclose(file);
  return strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE);
}

int open_descriptors(void) {
  int count = 0;
  DIR* folder = opendir("/proc/self/fd");
  CHECK(folder, "cannot list /proc/self/fd");
  for (const struct dirent* entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  closedir(folder);
  return count - 1;
}

int memory_mappings(void) {
  int count = 0;
  FILE* file = fopen("/proc/self/maps", "r");
  CHECK(file, "cannot read /proc/self/maps");
  for (int c; (c = getc(file)) != EOF;) count += c == '\n';
  fclose(file);
  return count;
}

double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }
