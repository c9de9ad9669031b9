// The registration cache, seen through MPI. Only a device that pins pages shows a stale entry as
// wrong data; on any device it shows in the count of registrations.
#include <sys/mman.h>

#include "harness.h"

enum { BYTES = 1 << 17 };

static char* map_at(void* place) {
  void* memory = mmap(place, BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED_NOREPLACE : 0), -1, 0);
  CHECK(memory != MAP_FAILED, "mmap failed");
  return memory;
}

static void pass(char* buffer, int seed) {
  if (rank == 0) {
    MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, comm);
  } else {
    MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    CHECK_BYTES(buffer, BYTES, seed);
  }
}

CASE(munmap_ends_a_registration, .tags = "registration", .ranks = 2) {
  char* buffer = map_at(NULL);
  for (int round = 0; round < 4; round++) {
    set_step("round %d", round);
    const unsigned long long before = counter("godwit_openib_registrations");
    for (int use = 0; use < 2; use++) {
      if (rank == 0) fill_bytes(buffer, BYTES, 2 * round + use);
      pass(buffer, 2 * round + use);
    }
    // The second use finds the first one's registration.
    CHECK_EQ(counter("godwit_openib_registrations") - before, 1);
    munmap(buffer, BYTES);
    buffer = map_at(buffer);
  }
  munmap(buffer, BYTES);
}

CASE(read_only_memory_can_be_sent, .tags = "registration", .ranks = 2) {
  char* buffer = map_at(NULL);
  if (rank == 0) {
    fill_bytes(buffer, BYTES, 5);
    CHECK_EQ(mprotect(buffer, BYTES, PROT_READ), 0);
  }
  const unsigned long long before = counter("godwit_openib_gets");
  pass(buffer, 5);
  CHECK_EQ(counter("godwit_openib_gets") - before, rank);
  munmap(buffer, BYTES);
}
