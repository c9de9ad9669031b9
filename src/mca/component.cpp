#include "godwit/mca/component.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "godwit/mca/counter.hpp"
#include "godwit/mca/guard.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/mca/report.hpp"
#include "parameter_sources.hpp"

namespace godwit::mca {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 6> components{{
    {"osc", "godwit_rdma"},
    {"osc", "godwit_ucx"},
    {"pml", "godwit_cm"},
    {"part", "godwit_persist"},
    {"btl", "openib"},
    {"mpool", "godwit"},
}};

int read_counter(const mca_base_pvar_t* variable, void* value, void* /*object*/) {
  *static_cast<unsigned long long*>(value) = static_cast<const Counter*>(variable->ctx)->read();
  return OPAL_SUCCESS;
}

// Generic, since MPI_T would report a counter only from the allocation of each handle on.
void register_counters() {
  const auto flags = static_cast<mca_base_pvar_flag_t>(MCA_BASE_PVAR_FLAG_READONLY |
                                                       MCA_BASE_PVAR_FLAG_CONTINUOUS);
  for (Counter* counter : Counter::all()) {
    mca_base_pvar_register(
        "ompi", "godwit", nullptr, counter->name(), counter->help(), OPAL_INFO_LVL_4,
        MCA_BASE_PVAR_CLASS_GENERIC, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, nullptr,
        MCA_BASE_VAR_BIND_NO_OBJECT, flags, read_counter, nullptr, nullptr, counter);
  }
}

bool is_registered(const std::string& name) {
  int index = 0;
  return mca_base_var_find_by_name(name.c_str(), &index) == OPAL_SUCCESS;
}

void report_unknown_names(const std::string& prefix) {
  for (const auto& [name, source] : given_parameters()) {
    if (name.starts_with(prefix) && !is_registered(name)) {
      warn_once(text("there is no parameter named ", name,
                     ", so it has no effect. `godwit info` lists the parameters"));
    }
  }
}

}  // namespace

void Setting::register_as(const char* project, const char* framework, const char* component,
                          const char* listed_under) {
  // Open MPI's own number parser takes "64 kb" for 64 and "many" for 0, so all are strings to it.
  storage_ = const_cast<char*>(initial_);
  const std::string help = kind_ == Kind::words ? help_ : text(help_, " (", expected(), ")");
  const int index = mca_base_var_register(
      project, framework, component, name_, help.c_str(), MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
      mca_base_var_flag_t{}, OPAL_INFO_LVL_3, MCA_BASE_VAR_SCOPE_READONLY, &storage_);
  if (listed_under != nullptr) {
    mca_base_var_register_synonym(index, "opal", listed_under, framework, name_,
                                  mca_base_var_syn_flag_t{});
  }
  assign(initial_);
  const std::string_view given = storage_ == nullptr ? "" : storage_;
  if (!assign(given) && !trim(given).empty()) {
    warn_once(text(framework, "_", component == nullptr ? "" : text(component, "_"), name_,
                   " is \"", given, "\", but must be ", expected(), ". Using ", initial_));
  }
}

int register_component(mca_base_component_t& component, std::span<Setting* const> own) {
  return guarded([&]() -> int {
    if (!layout_mismatch().empty()) {
      warn_once(layout_mismatch());
      return OPAL_ERR_NOT_AVAILABLE;
    }
    component.mca_component_major_version = GODWIT_VERSION_MAJOR;
    component.mca_component_minor_version = GODWIT_VERSION_MINOR;
    component.mca_component_release_version = GODWIT_VERSION_PATCH;
    if (!is_registered("godwit_enable")) {
      for (Setting* setting : settings().all()) {
        setting->register_as("ompi", "godwit", nullptr, "mpool");
      }
      report_unknown_names("godwit_");
    }
    for (Setting* setting : own) {
      setting->register_as(component.mca_project_name, component.mca_type_name,
                           component.mca_component_name);
    }
    report_unknown_names(text(component.mca_type_name, "_", component.mca_component_name, "_"));
    register_counters();
    return OPAL_SUCCESS;
  });
}

std::string selection(const char* framework) {
  const auto& given = given_parameters();
  const auto found = given.find(framework);
  return found == given.end() ? "" : std::string{trim(found->second.value)};
}

bool named(std::string_view framework, std::string_view component) {
  const std::string list = selection(std::string{framework}.c_str());
  const auto names = split(list, ',');
  return !list.starts_with('^') && std::ranges::find(names, component) != names.end();
}

bool any_component_wanted() {
  return settings().enable.on() ||
         std::ranges::any_of(components, [](auto each) { return named(each.first, each.second); });
}

std::string reason_to_decline() {
  const std::string_view accelerator =
      opal_accelerator_base_selected_component.base_version.mca_component_name;
  if (!accelerator.empty() && accelerator != "null") {
    return text("buffers may be device memory (accelerator ", accelerator,
                "); if they never are, add --mca accelerator null");
  }
#if OPAL_ENABLE_FT_MPI
  if (ompi_ftmpi_enabled) return "fault tolerance (ULFM) is on";
#endif
  return {};
}

bool admit(const mca_base_component_t& component) {
  schedule_report();
  const bool by_name = named(component.mca_type_name, component.mca_component_name);
  if (!by_name && !settings().enable.on()) return false;
  const std::string reason = reason_to_decline();
  if (!reason.empty() && (by_name || settings().report.on())) {
    warn_once(
        text(component.mca_type_name, " ", component.mca_component_name, " steps aside: ", reason));
  }
  return reason.empty();
}

void lift_openib_exclusion() {
  const auto& given = given_parameters();
  const auto found = given.find("btl");
  if (!settings().enable.on() || found == given.end() || !found->second.from_system) return;
  const std::string list = selection("btl");
  if (!list.starts_with('^')) return;
  std::string rest;
  for (const std::string_view name : split(std::string_view{list}.substr(1), ',')) {
    if (name != "openib") rest += text(rest.empty() ? "^" : ",", name);
  }
  setenv("OMPI_MCA_btl", rest.c_str(), 1);
}

}  // namespace godwit::mca
