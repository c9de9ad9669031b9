// pml godwit_cm as Open MPI sees it: selection, start-up, and the check that peers agree.
#include "godwit/mca/component.hpp"

#include <cstdlib>
#include <cstring>
#include <set>
#include <utility>

#include "defaults.hpp"
#include "godwit/mca/job.hpp"
#include "godwit/mca/message.hpp"
#include "godwit/shm/node.hpp"
#include "transports.hpp"

extern "C" {
[[gnu::visibility("default")]] extern mca_pml_base_component_t mca_pml_godwit_cm_component;
}

namespace godwit::pml {

Settings settings;
Counters counters;

namespace {

constexpr const char* name = "godwit_cm";
constexpr const char* route_key = "godwit.pml.route";

/// What lasts from opening the component to closing it.
struct Session {
  Situation situation;
  Route route = Route::none;
  Lifecycle lifecycle{};
  mca_pml_base_module_t module{};
  bool enabled = false;
  bool holds_mtl_framework = false;
  mca_pml_base_component_t* stock_cm = nullptr;
  mca_pml_base_component_init_fn_t stock_cm_init = nullptr;
  std::set<opal_jobid_t> checked_jobs;
} session;

/// Null unless the user's selection admits it and it could be opened.
mca_pml_base_component_t* stock_pml(std::string_view wanted) {
  mca_base_component_list_item_t* item = nullptr;
  OPAL_LIST_FOREACH(item, &ompi_pml_base_framework.framework_components,
                    mca_base_component_list_item_t) {
    if (item->cli_component->mca_component_name == wanted) {
      return reinterpret_cast<mca_pml_base_component_t*>(
          const_cast<mca_base_component_t*>(item->cli_component));
    }
  }
  return nullptr;
}

std::optional<int> ob1_priority() {
  const int index = mca_base_var_find("ompi", "pml", "ob1", "priority");
  const int* value = nullptr;
  if (stock_pml("ob1") == nullptr || index < 0 ||
      mca_base_var_get_value(index, static_cast<void*>(&value), nullptr, nullptr) != OPAL_SUCCESS) {
    return {};
  }
  return *value;
}

ProcessId id_from(opal_process_name_t process) {
  opal_proc_t named{};
  named.proc_name = process;
  return mca::id_of(named);
}

Route route_of(opal_process_name_t process) {
  return mca::fetch_card<Route>(id_from(process), route_key).value_or(Route::none);
}

std::optional<Route> parents_route() {
  if (std::getenv("OMPI_PARENT_PORT") == nullptr) return {};
  pmix_proc_t self;
  OPAL_PMIX_CONVERT_NAME(&self, &opal_process_info.my_name);
  pmix_value_t* value = nullptr;
  if (PMIx_Get(&self, PMIX_PARENT_ID, nullptr, 0, &value) != PMIX_SUCCESS) return {};
  opal_process_name_t parent{};
  int status = OPAL_ERROR;
  if (value->type == PMIX_PROC) OPAL_PMIX_CONVERT_PROCT(status, &parent, value->data.proc);
  PMIX_VALUE_RELEASE(value);
  if (status != OPAL_SUCCESS) return {};
  return route_of(parent);
}

Situation observe() {
  const std::string mtls = mca::selection("mtl");
  return {.one_node = mca::ranks_on_node() == mca::job_size(),
          .pml_named = mca::named("pml", name),
          .mtl_named = !mtls.empty() && !mtls.starts_with('^'),
          .cm_allowed = stock_pml("cm") != nullptr,
          .ob1_priority = ob1_priority(),
          .parent = parents_route()};
}

const char* describe(Route route) {
  switch (route) {
    case Route::native: return "godwit_cm with its own matching";
    case Route::mtl: return "godwit_cm over an MTL";
    default: return "a stock pml";
  }
}

/// Open MPI compares only names, and only within one job.
bool agrees(const ompi_proc_t& process) {
  const opal_process_name_t peer = process.super.proc_name;
  if (process.super.proc_arch != ompi_proc_local()->super.proc_arch) {
    mca::warn(
        "the ranks differ in architecture, which godwit_cm does not convert. "
        "Run with --mca pml ob1");
    return false;
  }
  if (!session.checked_jobs.insert(peer.jobid).second) return true;
  const bool own_job = peer.jobid == opal_process_info.my_name.jobid;
  if (own_job && opal_process_info.my_name.vpid == 0) return true;
  const Route theirs = route_of({peer.jobid, own_job ? 0 : peer.vpid});
  if (theirs == session.route) return true;
  mca::warn(text("this rank uses ", describe(session.route), ", but ",
                 own_job ? "rank 0" : "the job that it connects to", " uses ", describe(theirs),
                 ". Start all with `godwit exec` and the same --mca pml and --mca mtl"));
  return false;
}

int add_procs(ompi_proc_t** processes, std::size_t count) {
  return mca::guarded([&]() -> int {
    const std::span all{processes, count};
    const int same_name = mca_pml_base_pml_check_selected(name, processes, count);
    for (const ompi_proc_t* process : all) {
      if (!agrees(*process)) return OMPI_ERR_UNREACH;
    }
    return same_name == OMPI_SUCCESS ? session.lifecycle.add_procs(all) : same_name;
  });
}

int open_component() {
  return mca::guarded([]() -> int {
    if (!mca::admit(mca_pml_godwit_cm_component.pmlm_version)) return OPAL_ERR_NOT_AVAILABLE;
    session = {.situation = observe()};
    if (session.situation.parent == Route::none) {
      mca::publish_card(route_key, Route::none);
      return OPAL_ERR_NOT_AVAILABLE;
    }
    shm::open_node();
    // An MTL can be started only once, and stock cm would shut it down on losing.
    session.stock_cm = stock_pml("cm");
    if (session.stock_cm != nullptr) {
      session.stock_cm_init = std::exchange(session.stock_cm->pmlm_init, nullptr);
    }
    // Only the pmls on this list are asked. The framework frees the string.
    opal_pointer_array_add(&mca_pml_base_pml, strdup(name));
    return OPAL_SUCCESS;
  });
}

int close_component() {
  if (session.stock_cm != nullptr) session.stock_cm->pmlm_init = session.stock_cm_init;
  if (session.holds_mtl_framework) mca_base_framework_close(&ompi_mtl_base_framework);
  session = {};
  return OPAL_SUCCESS;
}

std::optional<int> start_mtl(bool progress_threads, bool mpi_threads) {
  session.holds_mtl_framework =
      mca_base_framework_open(&ompi_mtl_base_framework, MCA_BASE_OPEN_DEFAULT) == OPAL_SUCCESS;
  int priority = 0;
  if (!session.holds_mtl_framework ||
      ompi_mtl_base_select(progress_threads, mpi_threads, &priority) != OMPI_SUCCESS) {
    return {};
  }
  return priority;
}

mca_pml_base_module_t* initialize(int* priority, bool progress_threads, bool mpi_threads) {
  const int status = mca::guarded([&] {
    std::optional<int> mtl_priority;
    if (should_try_mtl(session.situation)) {
      mtl_priority = start_mtl(progress_threads, mpi_threads || opal_using_threads());
    }
    const Choice choice = choose(session.situation, mtl_priority);
    if (mtl_priority && choice.route != Route::mtl) ompi_mtl->mtl_finalize(ompi_mtl);
    session.route = choice.route;
    *priority = choice.priority;
    mca::publish_card(route_key, choice.route);
    if (choice.route == Route::none) return OMPI_ERR_NOT_AVAILABLE;

    mca_pml_base_module_t& module = session.module;
    module.pml_add_procs = add_procs;
    module.pml_enable = [](bool /*enable*/) -> int {
      session.enabled = true;
      return OMPI_SUCCESS;
    };
    module.pml_dump = [](ompi_communicator_t*, int) -> int { return OMPI_ERR_NOT_IMPLEMENTED; };
    session.lifecycle = choice.route == Route::mtl ? serve_by_mtl(module) : serve_natively(module);
    return OMPI_SUCCESS;
  });
  return status == OMPI_SUCCESS ? &session.module : nullptr;
}

/// Also called at once, before addresses are exchanged, when another pml has won.
int finalize() {
  return mca::guarded([] {
    if (!session.enabled) mca::publish_card(route_key, Route::none);
    return session.lifecycle.finalize();
  });
}

int register_parameters() {
  return mca::register_component(mca_pml_godwit_cm_component.pmlm_version, settings.all());
}

}  // namespace
}  // namespace godwit::pml

mca_pml_base_component_t mca_pml_godwit_cm_component = {
    .pmlm_version = {MCA_PML_BASE_VERSION_2_1_0, .mca_component_name = "godwit_cm",
                     .mca_open_component = godwit::pml::open_component,
                     .mca_close_component = godwit::pml::close_component,
                     .mca_register_component_params = godwit::pml::register_parameters},
    .pmlm_data = {.param_field = MCA_BASE_METADATA_PARAM_NONE},
    .pmlm_init = godwit::pml::initialize,
    .pmlm_finalize = godwit::pml::finalize,
};
