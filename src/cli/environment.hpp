// The environment variables that let Open MPI find and use Godwit's plugins.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace godwit::cli {

struct Variable {
  std::string name;
  std::string value;
};

/// The installation that holds the running `godwit` command.
[[nodiscard]] std::filesystem::path installation();

/// What to set for the installation at `prefix`, given what the user has set already.
[[nodiscard]] std::vector<Variable> launch_environment(const std::filesystem::path& prefix);

/// Sets them in this process, and so for its children.
void apply(const std::vector<Variable>& variables);

/// `text` as one word of a POSIX shell.
[[nodiscard]] std::string shell_quoted(const std::string& text);

}  // namespace godwit::cli
