#include "environment.hpp"

#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <stdexcept>

namespace godwit::cli {
namespace {

std::optional<std::string> from_environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) return {};
  return value;
}

std::string stripped(const std::string& text) {
  constexpr const char* padding = " \t\r\"";
  const size_t first = text.find_first_not_of(padding);
  if (first == std::string::npos) return {};
  return text.substr(first, text.find_last_not_of(padding) - first + 1);
}

std::optional<std::string> from_file(const std::string& path, const std::string& parameter) {
  std::optional<std::string> value;
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    const size_t equals = line.find('=');
    std::string option;
    std::string name;
    std::string word;
    if (std::istringstream{line} >> option >> name >> word && option.ends_with("-mca") &&
        option.starts_with('-')) {
      if (name == parameter) value = stripped(word);
    } else if (equals != std::string::npos && stripped(line.substr(0, equals)) == parameter) {
      value = stripped(line.substr(equals + 1));
    }
  }
  return value;
}

// A variable that Godwit sets would hide a parameter file's value, so the files count too.
std::optional<std::string> users_value(const std::string& parameter) {
  if (auto value = from_environment("OMPI_MCA_" + parameter)) return value;
  std::istringstream files{from_environment("OMPI_MCA_mca_base_param_files")
                               .value_or(from_environment("HOME").value_or("") +
                                         "/.openmpi/mca-params.conf," GODWIT_OMPI_SYSCONFDIR
                                         "/openmpi-mca-params.conf")};
  for (std::string path; std::getline(files, path, ',');) {
    if (auto value = from_file(path, parameter)) return value;
  }
  return {};
}

}  // namespace

std::filesystem::path installation() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

std::vector<Variable> launch_environment(const std::filesystem::path& prefix) {
  const std::string plugins = prefix / GODWIT_PLUGINS;
  if (plugins.find_first_of(":;@") != std::string::npos) {
    throw std::runtime_error{"Open MPI cannot search " + plugins +
                             ": install Godwit in a folder without ':', ';' or '@' in its name"};
  }
  std::string path = users_value("mca_base_component_path").value_or("");
  if (path.empty()) path = "SYSTEM_DEFAULT:USER_DEFAULT";
  if ((":" + path + ":").find(":" + plugins + ":") == std::string::npos) {
    path.insert(0, plugins + ":");
  }
  std::vector<Variable> variables{{"OMPI_MCA_mca_base_component_path", path}};

  // Without a path of its own, PMIx adopts Open MPI's and complains about every plugin on it.
  if (!from_environment("PMIX_MCA_mca_base_component_path")) {
    variables.push_back({"PMIX_MCA_mca_base_component_path", GODWIT_PMIX_PLUGINS});
  }
  if (!users_value("godwit_enable")) variables.push_back({"OMPI_MCA_godwit_enable", "1"});
  return variables;
}

void apply(const std::vector<Variable>& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

std::string shell_quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return quoted + "'";
}

}  // namespace godwit::cli
