// Windows of every flavour and epochs of every kind, so that one case covers them all.
#pragma once

#include "harness.h"

/// CREATE and DYNAMIC expose memory from MPI_Alloc_mem.
typedef enum { ALLOCATE, SHARED, CREATE, DYNAMIC, CREATE_MALLOC, DYNAMIC_MALLOC, FLAVORS } Flavor;
typedef enum { FENCE, POST_START, LOCK_EXCLUSIVE, LOCK_SHARED, LOCK_ALL, SYNCS } Sync;

typedef struct {
  MPI_Win win;
  MPI_Comm members;
  Flavor flavor;
  void* base;                 ///< This rank's memory.
  MPI_Aint first[MAX_RANKS];  ///< Displacement of each rank's first byte; the unit is one byte.
} Window;

/// Collective: whether --flavor admits this flavour, and these ranks can make such a window.
bool flavor_applies(MPI_Comm members, Flavor flavor);
bool is_dynamic(Flavor flavor);
/// Memory of the kind that a created or dynamic window of this flavour exposes.
void* flavor_allocate(Flavor flavor, MPI_Aint bytes);
void flavor_free(Flavor flavor, void* memory);

/// Collective: a zero-filled window, with no epoch open.
Window window_open(MPI_Comm members, Flavor flavor, MPI_Aint bytes, MPI_Info info);
void window_close(Window* w);
/// Collective, inside MPI_Win_lock_all: earlier operations and stores become visible to all.
void window_settle(const Window* w);
/// The displacement of the target's integer number `index`.
MPI_Aint int_at(const Window* w, int target, long index);

/// Collective over `comm`: opens an epoch in which each rank may access `next`.
void epoch_open(const Window* w, Sync sync);
/// Collective: closes it. The results can then be read from local memory.
void epoch_close(const Window* w, Sync sync);
/// The group of one rank of `comm`.
MPI_Group group_of(int member);

void for_each_flavor(MPI_Aint bytes, void (*body)(const Window* w));

/// A case whose body runs once on a fresh window `w` of each flavour.
#define WINDOW_CASE(id, bytes, ...)                          \
  static void id##_on(const Window* w);                      \
  CASE(id, __VA_ARGS__) { for_each_flavor(bytes, id##_on); } \
  static void id##_on(const Window* w)
