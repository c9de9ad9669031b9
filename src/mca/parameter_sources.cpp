#include "parameter_sources.hpp"

#include <unistd.h>

#include "godwit/mca/ompi.hpp"
#include "godwit/mca/setting.hpp"

extern "C" {
#include <opal/mca/base/mca_base_vari.h>
}

namespace godwit::mca {
namespace {

using Parameters = std::map<std::string, GivenParameter, std::less<>>;

void add_environment(Parameters& parameters) {
  constexpr std::string_view prefix = "OMPI_MCA_";
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    const size_t equals = line.find('=');
    if (!line.starts_with(prefix) || equals == std::string_view::npos) continue;
    parameters.emplace(line.substr(prefix.size(), equals - prefix.size()),
                       GivenParameter{std::string{line.substr(equals + 1)}, false});
  }
}

void add_file(Parameters& parameters, const std::string& path) {
  opal_list_t entries;
  OBJ_CONSTRUCT(&entries, opal_list_t);
  mca_base_parse_paramfile(path.c_str(), &entries);
  const bool from_system = path.starts_with(opal_install_dirs.sysconfdir);
  while (opal_list_item_t* item = opal_list_remove_first(&entries)) {
    const auto* entry = reinterpret_cast<mca_base_var_file_value_t*>(item);
    const char* value = entry->mbvfv_value == nullptr ? "" : entry->mbvfv_value;
    parameters.emplace(entry->mbvfv_var, GivenParameter{value, from_system});
    OBJ_RELEASE(item);
  }
  OBJ_DESTRUCT(&entries);
}

// The first source to set a name wins, as in Open MPI.
Parameters read_all() {
  Parameters parameters;
  add_environment(parameters);
  const char* const* files = nullptr;
  mca_base_var_get_value(mca_base_var_find("opal", "mca", "base", "param_files"), &files, nullptr,
                         nullptr);
  if (files == nullptr || *files == nullptr) return parameters;
  for (const std::string_view path : split(*files, ',')) add_file(parameters, std::string{path});
  return parameters;
}

}  // namespace

const Parameters& given_parameters() {
  static const auto* const parameters = new Parameters{read_all()};
  return *parameters;
}

}  // namespace godwit::mca
