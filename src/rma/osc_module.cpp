// Open MPI's calls for a window's memory and for its end.
#include "osc_module.hpp"

#include "godwit/mca/component.hpp"

namespace godwit::rma {
namespace {

int shared_query(ompi_win_t* win, int rank, size_t* size, int* unit, void* base) {
  *size = 0;
  return mca::guarded([&] {
    Window& window = module_of(win).window;
    Window::Mapping mapping{};
    Status status = window.query(rank == MPI_PROC_NULL ? 0 : rank, mapping);
    // MPI_PROC_NULL means the first rank that has any memory.
    for (int next = 1; rank == MPI_PROC_NULL && status == Status::ok && mapping.memory.empty() &&
                       next < window.size();
         ++next) {
      status = window.query(next, mapping);
    }
    *size = mapping.memory.size();
    *unit = mapping.unit;
    *static_cast<void**>(base) = mapping.memory.data();
    return to_mpi(status);
  });
}

int attach(ompi_win_t* win, void* start, size_t size) {
  return mca::guarded(
      [&] { return to_mpi(module_of(win).window.attach({static_cast<std::byte*>(start), size})); });
}

int detach(ompi_win_t* win, const void* start) {
  return mca::guarded([&] { return to_mpi(module_of(win).window.detach(start)); });
}

int free_window(ompi_win_t* win) {
  // MPI_Finalize frees what the program has left, after a barrier and in no common order.
  const bool collective = ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
  return mca::guarded([&] {
    const std::unique_ptr<Module> module{&module_of(win)};
    win->w_osc_module = nullptr;
    return to_mpi(module->window.close(collective));
  });
}

}  // namespace

void ReleaseMemory::operator()(std::byte* memory) const {
  if (!shm::heap().free(memory)) std::free(memory);
}

Module::Module(Engine& engine, mca::ProgressHook& progress_hook, WindowPlan plan,
               WindowMemory own_memory)
    : ompi_osc_base_module_t{shared_query, attach, detach, free_window},
      hook_user{progress_hook},
      memory{std::move(own_memory)},
      window{engine, std::move(plan)} {
  set_operation_calls(*this);
  set_synchronisation_calls(*this);
}

}  // namespace godwit::rma
