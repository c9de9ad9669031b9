#include "machine.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

namespace godwit::cli {

std::string cross_process_copy_obstacle() {
  // A child reads its parent: like a rank's neighbour, that is no descendant of the reader, and
  // under Yama it must have admitted the reader as ranks do.
  const pid_t parent = getpid();
  prctl(PR_SET_PTRACER, parent);
  const pid_t child = fork();
  if (child < 0) return std::strerror(errno);
  if (child == 0) {
    char byte = 0;
    const iovec place{&byte, 1};
    _exit(process_vm_readv(parent, &place, 1, &place, 1, 0) == 1 ? 0 : errno);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : std::strerror(WEXITSTATUS(status));
}

std::optional<std::uint64_t> soft_limit(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  return limit.rlim_cur;
}

std::optional<std::uint64_t> kernel_setting(const std::string& name) {
  std::uint64_t value = 0;
  if (std::ifstream{"/proc/sys/" + name} >> value) return value;
  return {};
}

}  // namespace godwit::cli
