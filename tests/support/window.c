#include "window.h"

static const char* const flavor_names[FLAVORS] = {"allocate", "shared",        "create",
                                                  "dynamic",  "create_malloc", "dynamic_malloc"};
static const char* const sync_names[SYNCS] = {"fence", "post and start", "exclusive lock",
                                              "shared lock", "lock_all"};

bool flavor_applies(MPI_Comm members, Flavor flavor) {
  if (option("flavor") && !list_has(option("flavor"), flavor_names[flavor])) return false;
  set_variant("%s", flavor_names[flavor]);
  return flavor != SHARED || on_one_node(members);
}

bool is_dynamic(Flavor flavor) { return flavor == DYNAMIC || flavor == DYNAMIC_MALLOC; }

void* flavor_allocate(Flavor flavor, MPI_Aint bytes) {
  if (flavor >= CREATE_MALLOC) return allocate(bytes, 1);
  void* memory;
  MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
  return memory;
}

void flavor_free(Flavor flavor, void* memory) {
  if (flavor >= CREATE_MALLOC) {
    free(memory);
  } else {
    MPI_Free_mem(memory);
  }
}

Window window_open(MPI_Comm members, Flavor flavor, MPI_Aint bytes, MPI_Info info) {
  Window w = {.members = members, .flavor = flavor};
  MPI_Aint mine = 0;
  if (flavor == ALLOCATE) {
    MPI_Win_allocate(bytes, 1, info, members, &w.base, &w.win);
  } else if (flavor == SHARED) {
    MPI_Win_allocate_shared(bytes, 1, info, members, &w.base, &w.win);
  } else if (is_dynamic(flavor)) {
    w.base = flavor_allocate(flavor, bytes);
    MPI_Win_create_dynamic(info, members, &w.win);
    MPI_Win_attach(w.win, w.base, bytes);
    MPI_Get_address(w.base, &mine);
  } else {
    w.base = flavor_allocate(flavor, bytes);
    MPI_Win_create(w.base, bytes, 1, info, members, &w.win);
  }
  if (bytes > 0) memset(w.base, 0, bytes);
  MPI_Allgather(&mine, 1, MPI_AINT, w.first, 1, MPI_AINT, members);
  return w;
}

void window_close(Window* w) {
  MPI_Win_free(&w->win);  // Also detaches a dynamic window's memory.
  if (w->flavor >= CREATE) flavor_free(w->flavor, w->base);
}

void window_settle(const Window* w) {
  MPI_Win_flush_all(w->win);
  MPI_Win_sync(w->win);
  MPI_Barrier(w->members);
  MPI_Win_sync(w->win);
}

MPI_Aint int_at(const Window* w, int target, long index) {
  return w->first[target] + index * (MPI_Aint)sizeof(int);
}

MPI_Group group_of(int member) {
  MPI_Group all, one;
  MPI_Comm_group(comm, &all);
  MPI_Group_incl(all, 1, &member, &one);
  MPI_Group_free(&all);
  return one;
}

void epoch_open(const Window* w, Sync sync) {
  set_step("%s", sync_names[sync]);
  if (sync == FENCE) {
    MPI_Win_fence(0, w->win);
  } else if (sync == POST_START) {
    MPI_Group origin = group_of(previous), target = group_of(next);
    MPI_Win_post(origin, 0, w->win);
    MPI_Win_start(target, 0, w->win);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
  } else if (sync == LOCK_ALL) {
    MPI_Barrier(comm);
    MPI_Win_lock_all(0, w->win);
  } else {
    MPI_Barrier(comm);
    MPI_Win_lock(sync == LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, next, 0, w->win);
  }
}

void epoch_close(const Window* w, Sync sync) {
  if (sync == FENCE) {
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
  } else if (sync == POST_START) {
    MPI_Win_complete(w->win);
    MPI_Win_wait(w->win);
  } else if (sync == LOCK_ALL) {
    MPI_Win_unlock_all(w->win);
    MPI_Barrier(comm);
  } else {
    MPI_Win_unlock(next, w->win);
    MPI_Barrier(comm);
  }
}

void for_each_flavor(MPI_Aint bytes, void (*body)(const Window* w)) {
  for (Flavor flavor = 0; flavor < FLAVORS; flavor++) {
    if (!flavor_applies(comm, flavor)) continue;
    Window w = window_open(comm, flavor, bytes, MPI_INFO_NULL);
    body(&w);
    window_close(&w);
  }
}
