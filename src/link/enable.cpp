// libgodwit: a program that links or preloads it sets for itself what `godwit exec` would set.
#include <dlfcn.h>

#include <cstdio>

#include "../cli/environment.hpp"

/// What anchor.c refers to.
extern "C" [[gnu::visibility("default")]] void godwit_linked() {}

namespace godwit {
namespace {

// Before main, so no other thread reads the environment yet, and MPI_Init is still to come.
[[gnu::constructor]] void enable_components() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(enable_components), &library) == 0) return;
  try {
    const auto prefix = std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
    cli::apply(cli::launch_environment(prefix));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "godwit: %s\n", error.what());
  }
}

}  // namespace
}  // namespace godwit
