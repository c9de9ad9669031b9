// The godwit command.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstring>
#include <iostream>

#include "bench.hpp"
#include "environment.hpp"
#include "info.hpp"

namespace godwit::cli {
namespace {

int execute(char** command) {
  apply(launch_environment(installation()));
  execvp(*command, command);
  const int error = errno;
  std::cerr << "godwit: cannot run " << *command << ": " << std::strerror(error) << '\n';
  return error == ENOENT ? 127 : 126;  // As a shell does.
}

void print_environment() {
  for (const auto& [name, value] : launch_environment(installation())) {
    std::cout << "export " << name << '=' << shell_quoted(value) << '\n';
  }
}

int run(int argc, char** argv) {
  // The command's own options are none of the parser's business.
  if (argc > 2 && std::strcmp(argv[1], "exec") == 0) {
    if (argv[2][0] != '-') return execute(argv + 2);
    if (argc > 3 && std::strcmp(argv[2], "--") == 0) return execute(argv + 3);
  }
  CLI::App app{"Runs unmodified MPI programs on Godwit's Open MPI components.", "godwit"};
  app.set_version_flag("--version", "godwit " GODWIT_VERSION);
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);
  app.add_subcommand("exec", "Run a command with Godwit enabled: godwit exec mpirun -n 4 ./app")
      ->add_option("command", "The command and its arguments")
      ->required();
  app.add_subcommand("env", "Print the same settings for a shell: eval \"$(godwit env)\"")
      ->callback(print_environment);
  add_bench_command(app);
  bool as_json = false;
  CLI::App* info = app.add_subcommand("info", "Show what runs on this machine, and what does not");
  info->add_flag("--json", as_json, "Print JSON");
  CLI11_PARSE(app, argc, argv);
  if (info->parsed()) return show_info(as_json);
  return 0;
}

}  // namespace
}  // namespace godwit::cli

int main(int argc, char** argv) {
  try {
    return godwit::cli::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "godwit: " << error.what() << '\n';
    return 1;
  }
}
