#include "window.h"

#include <stdlib.h>

Window open_window(Memory memory, size_t bytes) {
  Window window = {.memory = memory, .bases = calloc(job.size, sizeof(MPI_Aint))};
  const MPI_Aint size = (MPI_Aint)bytes;
  if (memory == WIN_ALLOCATE) {
    MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.local, &window.handle);
    return window;
  }
  if (memory == MALLOC) {
    window.local = allocate(bytes);
  } else {
    MPI_Alloc_mem(size, MPI_INFO_NULL, &window.local);
  }
  if (memory == DYNAMIC) {
    MPI_Aint base;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
    MPI_Win_attach(window.handle, window.local, size);
    MPI_Get_address(window.local, &base);
    MPI_Allgather(&base, 1, MPI_AINT, window.bases, 1, MPI_AINT, MPI_COMM_WORLD);
  } else {
    MPI_Win_create(window.local, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.handle);
  }
  return window;
}

void close_window(Window* window) {
  if (window->memory == DYNAMIC) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(window->handle, window->local);
  }
  MPI_Win_free(&window->handle);
  if (window->memory == MALLOC) {
    free(window->local);
  } else if (window->memory != WIN_ALLOCATE) {
    MPI_Free_mem(window->local);
  }
  free(window->bases);
}

Window open_locked_window(Memory memory, size_t bytes) {
  const Window window = open_window(memory, bytes);
  MPI_Win_lock_all(0, window.handle);
  return window;
}

void close_locked_window(Window* window) {
  MPI_Win_unlock_all(window->handle);
  close_window(window);
}

void add_window_case(Case added, const char* call, const char* detail) {
  static const char* const names[] = {"allocate", "alloc_mem", "dynamic", "malloc"};
  added.seconds = 0.024;
  add_case(added, "rma/%s/%s/%s", names[added.memory], call, detail);
}
