// Answers the questions of `godwit info` that need Open MPI's libraries, as one JSON object.
//   godwit-probe load PLUGIN_FILE...   whether each loads, and every parameter
//   godwit-probe start                 what a job of one rank selects
#include <dlfcn.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "../../mca/parameter_sources.hpp"
#include "godwit/mca/component.hpp"
#include "godwit/mca/guard.hpp"

extern "C" {
#include <opal/mca/base/mca_base_vari.h>
#include <opal/util/argv.h>
}

namespace godwit::cli {
namespace {

using Json = nlohmann::ordered_json;

bool is_godwits(const mca_base_var_t& variable) {
  const std::string_view name = variable.mbv_full_name;
  const bool synonym = (variable.mbv_flags & int{MCA_BASE_VAR_FLAG_SYNONYM}) != 0;
  const bool fixed = (variable.mbv_flags & MCA_BASE_VAR_FLAG_DEFAULT_ONLY) != 0;
  return !synonym && !fixed &&
         (name.find("godwit_") != name.npos || name.starts_with("btl_openib_"));
}

Json parameters() {
  Json list = Json::array();
  for (int index = 0; index < mca_base_var_get_count(); ++index) {
    const mca_base_var_t* variable = nullptr;
    if (mca_base_var_get(index, &variable) != OPAL_SUCCESS || !is_godwits(*variable)) continue;
    char** dump = nullptr;
    if (mca_base_var_dump(index, &dump, MCA_BASE_VAR_DUMP_SIMPLE) != OPAL_SUCCESS) continue;
    // Open MPI formats a value of any type only as: NAME=VALUE (SOURCE)
    const std::string_view line = *dump;
    const size_t value = line.find('=') + 1;
    const size_t source = line.rfind(" (", line.rfind(" (file ("));
    list.push_back(
        {{"name", variable->mbv_full_name},
         {"value", line.substr(value, source - value)},
         {"source", line.substr(source + 2, line.size() - source - 3)},
         {"help", variable->mbv_description == nullptr ? "" : variable->mbv_description}});
    opal_argv_free(dump);
  }
  return list;
}

Json users_selections() {
  Json selections = Json::object();
  for (const char* framework : {"osc", "pml", "part", "btl", "mpool"}) {
    const auto given = mca::given_parameters().find(framework);
    if (given == mca::given_parameters().end()) continue;
    const std::string list = mca::selection(framework);
    const bool excludes = list.starts_with('^');
    // Under godwit_enable, the installation's own exclusion of openib is lifted.
    if (list.empty() || (excludes && given->second.from_system && given->first == "btl")) continue;
    selections[framework] = {{"list", list},
                             {"excludes", excludes},
                             {"names", mca::split(std::string_view{list}.substr(excludes), ',')}};
  }
  return selections;
}

Json load(std::span<char*> plugins) {
  Json answer{{"mismatch", mca::layout_mismatch()}, {"errors", Json::object()}};
  for (const char* plugin : plugins) {
    if (dlopen(plugin, RTLD_NOW) == nullptr) answer["errors"][plugin] = dlerror();
  }
  int level = 0;
  if (!mca::layout_mismatch().empty()) return answer;
  if (MPI_T_init_thread(MPI_THREAD_SINGLE, &level) != MPI_SUCCESS) {
    throw std::runtime_error{"Open MPI cannot register its parameters"};
  }
  answer["parameters"] = parameters();
  answer["selections"] = users_selections();
  answer["enabled"] = mca::settings().enable.on();
  return answer;
}

Json start() {
  MPI_Init(nullptr, nullptr);
  Json answer{{"declined", mca::reason_to_decline()},
              {"pml", mca_pml_base_selected_component.pmlm_version.mca_component_name},
              {"part", mca_part_base_selected_component.partm_version.mca_component_name}};
  MPI_Finalize();
  return answer;
}

}  // namespace
}  // namespace godwit::cli

int main(int argc, char** argv) {
  using namespace godwit::cli;
  try {
    const std::string_view question = argc > 1 ? argv[1] : "";
    if (question != "load" && question != "start") throw std::runtime_error{"run `godwit info`"};
    const Json answer = question == "load" ? load({argv + 2, argv + argc}) : start();
    std::cout << answer.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "godwit-probe: " << error.what() << '\n';
    return 1;
  }
}
