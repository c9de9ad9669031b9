#include "child.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <system_error>

namespace godwit::cli {
namespace {

/// A file and not a pipe, so that neither a full buffer nor a lingering grandchild can block.
class Spool {
 public:
  Spool() {
    if (file_ == nullptr) throw std::system_error{errno, std::generic_category(), "tmpfile"};
  }
  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }
  [[nodiscard]] std::string contents() const {
    std::string text(lseek(descriptor(), 0, SEEK_END), '\0');
    text.resize(std::max<ssize_t>(pread(descriptor(), text.data(), text.size(), 0), 0));
    return text;
  }

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> file_{std::tmpfile(), std::fclose};
};

std::string describe_end(int status) {
  if (WIFSIGNALED(status)) {
    return WTERMSIG(status) == SIGALRM ? "no answer in time" : strsignal(WTERMSIG(status));
  }
  return WEXITSTATUS(status) == 0 ? "" : "exit status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace

Outcome capture(std::vector<std::string> command, std::chrono::seconds patience) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  const Spool output;
  const Spool errors;
  const pid_t child = fork();
  if (child < 0) throw std::system_error{errno, std::generic_category(), "fork"};
  if (child == 0) {
    dup2(output.descriptor(), STDOUT_FILENO);
    dup2(errors.descriptor(), STDERR_FILENO);
    alarm(patience.count());  // It survives the exec.
    execvp(arguments[0], arguments.data());
    std::perror(arguments[0]);
    _exit(127);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return {output.contents(), errors.contents(), describe_end(status)};
}

}  // namespace godwit::cli
