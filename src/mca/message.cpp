#include "godwit/mca/message.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <system_error>

#include "godwit/mca/ompi.hpp"

namespace godwit {

std::string describe_errno(int number) { return std::generic_category().message(number); }

namespace mca {
namespace {

// The launcher's variables, not Open MPI's structures: the layout guard must be able to speak.
std::string speaker() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const char* rank = std::getenv("PMIX_RANK");
  return rank == nullptr ? host.data() : text(host.data(), ", rank ", rank);
}

bool first_on_node() {
  const char* local_rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  if (local_rank == nullptr) local_rank = std::getenv("SLURM_LOCALID");
  return local_rank == nullptr || std::string_view{local_rank} == "0";
}

}  // namespace

void warn(std::string_view message) {
  std::fputs(text("godwit (", speaker(), "): ", message, "\n").c_str(), stderr);
}

void warn_once(std::string_view message) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> said;
  const std::scoped_lock lock{mutex};
  if (first_on_node() && said.emplace(message).second) warn(message);
}

void fatal(std::string_view message) {
  warn(message);
  if (PMIx_Initialized() == 0) std::abort();
  PMIx_Abort(1, nullptr, nullptr, 0);
  _exit(1);
}

}  // namespace mca
}  // namespace godwit
