// A window on each kind of memory, behind one interface.
#pragma once

#include "bench.h"

typedef enum { WIN_ALLOCATE, ALLOC_MEM, DYNAMIC, MALLOC, MEMORY_KINDS } Memory;

typedef struct {
  MPI_Win handle;
  Memory memory;
  void* local;
  MPI_Aint* bases;  ///< The displacement of each rank's first byte. The unit is one byte.
} Window;

/// Collective.
Window open_window(Memory memory, size_t bytes);
void close_window(Window* window);

/// The same, inside a lock_all epoch that lasts as long as the window.
Window open_locked_window(Memory memory, size_t bytes);
void close_locked_window(Window* window);

/// Where a rank's eight-byte word of that index is.
static inline MPI_Aint word_at(const Window* window, int rank, size_t index) {
  return window->bases[rank] + (MPI_Aint)(index * 8);
}

/// Adds a one-sided case, as rma/MEMORY/CALL/DETAIL.
void add_window_case(Case added, const char* call, const char* detail);
