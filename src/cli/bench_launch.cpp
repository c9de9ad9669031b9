#include "bench_launch.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "bench_json.hpp"
#include "environment.hpp"

namespace godwit::cli::bench {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_start = 60s;
constexpr auto time_to_end = 3s;

int checked(int result) {
  if (result < 0) throw std::system_error{errno, std::generic_category(), "cannot start a job"};
  return result;
}

/// A command whose output is read line by line. It is ended, if need be, with this object.
class Job {
 public:
  explicit Job(const std::string& command) : errors_{checked(memfd_create("errors", MFD_CLOEXEC))} {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC));
    const std::string script = "exec " + command + " </dev/null";
    process_ = checked(fork());
    if (process_ == 0) {
      dup2(ends[1], STDOUT_FILENO);
      dup2(errors_, STDERR_FILENO);
      execl("/bin/sh", "sh", "-c", script.c_str(), nullptr);
      _exit(127);
    }
    close(ends[1]);
    output_ = ends[0];
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  ~Job() {
    for (const int signal : {SIGTERM, SIGKILL}) {
      if (ends_soon()) break;
      kill(process_, signal);
    }
    waitpid(process_, nullptr, 0);
    close(output_);
    close(errors_);
  }

  /// Nothing at the end of the output, or after a silence of that length.
  std::optional<std::string> next_line(std::chrono::milliseconds silence) {
    size_t end = 0;
    while ((end = unread_.find('\n')) == std::string::npos) {
      std::array<char, 4096> block{};
      pollfd waiting{output_, POLLIN, 0};
      if (poll(&waiting, 1, static_cast<int>(silence.count())) <= 0) return {};
      const ssize_t length = read(output_, block.data(), block.size());
      if (length <= 0) return {};
      unread_.append(block.data(), length);
    }
    std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    return line;
  }

  /// The beginning of what it has written to standard error.
  [[nodiscard]] std::string errors() const {
    std::string text(2000, '\0');
    text.resize(std::max<ssize_t>(0, pread(errors_, text.data(), text.size(), 0)));
    return text;
  }

 private:
  [[nodiscard]] bool ends_soon() const {
    for (auto waited = 0ms; waited < time_to_end; waited += 10ms) {
      siginfo_t ended{};
      waitid(P_PID, process_, &ended, WEXITED | WNOHANG | WNOWAIT);
      if (ended.si_pid != 0) return true;
      std::this_thread::sleep_for(10ms);
    }
    return false;
  }

  int errors_;
  int output_;
  pid_t process_;
  std::string unread_;
};

std::string words(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += " " + shell_quoted(name);
  return text;
}

using Done = std::function<void(const std::string&, const Outcome&)>;

// A second try keeps one bad start from costing minutes of samples.
std::unique_ptr<Job> start(const Contender& contender, const std::string& arguments) {
  std::string errors;
  for (int attempt = 0; attempt < 2; ++attempt) {
    auto job = std::make_unique<Job>(contender.command + arguments);
    while (const auto line = job->next_line(time_to_start)) {
      if (line->starts_with("{\"ranks\":")) return job;
    }
    errors = job->errors();
  }
  throw std::runtime_error{contender.name + " does not start: " + contender.command + "\n" +
                           errors};
}

// Takes each finished case off `cases`, and returns why it stopped if any is left.
std::string launch(const Contender& contender, Names& cases, Pace pace, const Done& done) {
  const auto job = start(contender, " --json --scale " + std::to_string(pace.scale) + " --limit " +
                                        std::to_string(pace.limit) + words(cases));
  // The ranks end themselves when they hang, so this only catches a launcher that stays behind.
  const std::chrono::seconds silence{4 * pace.limit + static_cast<int>(pace.scale)};
  while (!cases.empty()) {
    const std::optional<std::string> line = job->next_line(silence);
    if (!line) break;
    const std::optional<Record> record = parse_record(*line);
    if (record && std::erase(cases, record->name) > 0) done(record->name, record->outcome);
  }
  return job->errors().find(" is stuck for ") == std::string::npos ? "crashed" : "hung";
}

void launch_until_done(const Contender& contender, Names cases, Pace pace, const Done& done) {
  while (!cases.empty()) {
    const size_t before = cases.size();
    const std::string failure = launch(contender, cases, pace, done);
    // An earlier case may have done the harm, so a case is lost only when it fails in a fresh job.
    if (cases.size() < before) continue;
    done(cases.front(), {.failure = failure});
    cases.erase(cases.begin());
  }
}

}  // namespace

Names list_cases(const std::string& program, const Names& patterns) {
  Job job{shell_quoted(program) + " --list --" + words(patterns)};
  Names cases;
  while (auto line = job.next_line(time_to_start)) cases.push_back(std::move(*line));
  if (cases.empty()) {
    throw std::runtime_error{"no case to run: " + program + " says\n" + job.errors()};
  }
  return cases;
}

void run_cases(const Contender& contender, const Names& cases, Pace pace, const Done& done) {
  // Threads need another thread level, and start-up is timed in a job that does nothing else.
  std::array<Names, 3> jobs;
  for (const std::string& name : cases) {
    const bool threads = name.find("/threads") != std::string::npos;
    jobs[name == "startup" ? 2 : threads ? 1 : 0].push_back(name);
  }
  for (const Names& together : jobs) launch_until_done(contender, together, pace, done);
}

}  // namespace godwit::cli::bench
