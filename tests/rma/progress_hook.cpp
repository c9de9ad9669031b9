// The engine is in Open MPI's progress loop exactly while a window exists.
#include <mpi.h>

#include <array>
#include <cstdio>

#include "godwit/mca/progress.hpp"

namespace {

void expect_hook(bool wanted, const char* when) {
  if (godwit::mca::hooks_active() == wanted) return;
  std::fprintf(stderr, "the progress hook is %s %s\n", wanted ? "missing" : "registered", when);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

}  // namespace

int main() {
  MPI_Init(nullptr, nullptr);
  for (int round = 0; round < 2; ++round) {
    expect_hook(false, "with no window");
    std::array<MPI_Win, 2> windows{};
    for (MPI_Win& window : windows) MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (MPI_Win& window : windows) {
      expect_hook(true, "while a window exists");
      MPI_Win_free(&window);
    }
  }
  MPI_Finalize();
}
