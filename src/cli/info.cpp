#include "info.hpp"

#include <sys/resource.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "child.hpp"
#include "environment.hpp"
#include "godwit/mca/message.hpp"
#include "machine.hpp"

namespace godwit::cli {
namespace {

using Json = nlohmann::ordered_json;
namespace fs = std::filesystem;

constexpr std::chrono::seconds patience{60};

struct Component {
  const char* framework;
  const char* name;
  const char* job;
  const char* needs;  // To be built at all.
};

constexpr std::array components{
    Component{"osc", "godwit_rdma", "one-sided, over shared memory and BTLs", nullptr},
    Component{"osc", "godwit_ucx", "one-sided, over UCX", "UCX"},
    Component{"pml", "godwit_cm", "point-to-point", nullptr},
    Component{"part", "godwit_persist", "partitioned communication", nullptr},
    Component{"btl", "openib", "InfiniBand and RoCE", "libibverbs and librdmacm"},
    Component{"mpool", "godwit", "shareable MPI_Alloc_mem", nullptr},
};

std::string first_line(const std::string& lines) { return lines.substr(0, lines.find('\n')); }

Json or_null(std::optional<std::uint64_t> number) { return number ? Json(*number) : Json(); }

/// Gathers the facts, and a remedy for each problem among them.
class Survey {
 public:
  Survey() {
    facts_["godwit"] = {{"version", GODWIT_VERSION}, {"prefix", prefix_.string()}};
    check_launcher();
    apply(launch_environment(prefix_));
    check_components();
    check_devices();
    check_copies();
    check_limits();
    facts_["parameters"] = loaded_.value("parameters", Json::array());
    facts_["problems"] = problems_;
  }
  [[nodiscard]] const Json& facts() const { return facts_; }
  [[nodiscard]] bool broken() const { return broken_; }

 private:
  void problem(const std::string& what, const std::string& remedy) {
    const Json entry{{"problem", what}, {"remedy", remedy}};
    if (std::find(problems_.begin(), problems_.end(), entry) == problems_.end()) {
      problems_.push_back(entry);
    }
  }

  /// The answer of a program in libexec, or an empty object. Godwit's own warnings are problems.
  Json ask(const char* probe, std::vector<std::string> command, const char* failure,
           const char* remedy) {
    command.insert(command.begin(), prefix_ / GODWIT_LIBEXEC / probe);
    const Outcome outcome = capture(command, patience);
    std::istringstream errors{outcome.errors};
    std::string cause;
    for (std::string line; std::getline(errors, line);) {
      if (line.starts_with("godwit (")) {
        problem(line.substr(line.find("): ") + 3),
                "Check the OMPI_MCA_ variables and parameter files");
      } else if (cause.empty() && !line.starts_with("---")) {
        cause = line;
      }
    }
    // Libraries may print too, so the answer starts at the first brace that starts a line.
    const size_t start = outcome.output.starts_with('{') ? 0 : outcome.output.find("\n{");
    Json answer;
    if (start != std::string::npos) answer = Json::parse(outcome.output.substr(start), {}, false);
    if (answer.is_object()) return answer;
    problem(text(failure, " (", outcome.failure, "): ", cause), remedy);
    return Json::object();
  }

  void check_launcher() {
    const Outcome outcome = capture({"mpirun", "--version"}, patience);
    const std::string banner = first_line(outcome.output);
    facts_["open_mpi"] = {
        {"version", GODWIT_OMPI_VERSION}, {"prefix", GODWIT_OMPI_PREFIX}, {"on_path", banner}};
    const char* remedy = "Put " GODWIT_OMPI_BINDIR " first on the PATH";
    if (!outcome.failure.empty()) {
      problem("No working mpirun is on the PATH", remedy);
      return;
    }
    std::string prefix =
        first_line(capture({"ompi_info", "--parsable", "--path", "prefix"}, patience).output);
    prefix.erase(0, prefix.find('/'));
    std::error_code missing;
    if (!banner.ends_with("(Open MPI) " GODWIT_OMPI_VERSION) ||
        !fs::equivalent(prefix, GODWIT_OMPI_PREFIX, missing)) {
      problem(text("The PATH has another MPI than Godwit was built for: ", banner, " ", prefix),
              text(remedy, ", or build Godwit again with that installation's mpicc"));
    }
  }

  [[nodiscard]] std::string file_of(const Component& component) const {
    return prefix_ / GODWIT_PLUGINS / text("mca_", component.framework, "_", component.name, ".so");
  }

  /// A status and its reason.
  std::pair<const char*, std::string> judge(const Component& component,
                                            const std::string& declined) {
    const std::string file = file_of(component);
    const std::string title = text(component.framework, " ", component.name);
    if (!fs::exists(file) && component.needs != nullptr) {
      return {"not built", text("it needs the development files of ", component.needs)};
    }
    if (!loaded_.contains("errors")) return {"fails", "Open MPI does not load"};
    if (!loaded_.value("mismatch", "").empty()) return {"fails", "built for another Open MPI"};
    if (loaded_["errors"].contains(file)) {
      const std::string error = loaded_["errors"][file];
      problem(text(title, " does not load: ", error), "Install what is missing, or Godwit, again");
      return {"fails", error};
    }
    if (!declined.empty()) return {"declines", declined};
    const Json selection = loaded_["selections"].value(component.framework, Json());
    if (selection.is_null()) return {loaded_["enabled"] == true ? "loads" : "off", ""};
    const Json& names = selection["names"];
    const bool listed = std::find(names.begin(), names.end(), component.name) != names.end();
    if (listed == selection["excludes"]) {
      const std::string setting = text(component.framework, " = ", selection.value("list", ""));
      problem(text("The setting ", setting, " leaves out ", title),
              text("If that is not meant, change OMPI_MCA_", component.framework,
                   " or the parameter file"));
      return {"excluded", setting};
    }
    return {listed || loaded_["enabled"] == true ? "loads" : "off", ""};
  }

  void check_components() {
    std::vector<std::string> command{"load"};
    for (const Component& component : components) command.push_back(file_of(component));
    loaded_ = ask("godwit-probe", command, "Open MPI does not load",
                  "Check that ompi_info works, and that LD_LIBRARY_PATH names no other MPI");
    Json started = Json::object();
    if (const std::string mismatch = loaded_.value("mismatch", ""); !mismatch.empty()) {
      problem(mismatch, "Take the other Open MPI out of LD_LIBRARY_PATH, or build Godwit for it");
    } else if (!loaded_.empty()) {
      started = ask("godwit-probe", {"start"}, "A job of one rank does not start",
                    "Run an MPI program to see Open MPI's whole message");
    }
    const std::string declined = started.value("declined", "");
    if (!declined.empty()) {
      problem("Godwit steps aside: " + declined, "None is needed: Open MPI's own components serve");
    }
    for (const Component& component : components) {
      auto [status, reason] = judge(component, declined);
      if (status == std::string_view{"off"}) reason = "godwit_enable is 0";
      broken_ |= status == std::string_view{"fails"};
      facts_["components"].push_back({{"framework", component.framework},
                                      {"name", component.name},
                                      {"job", component.job},
                                      {"status", status},
                                      {"reason", reason}});
    }
    started.erase("declined");
    facts_["selected"] = started;
  }

  void check_devices() {
    facts_["devices"] = nullptr;  // Unknown, without verbs.
    if (!fs::exists(prefix_ / GODWIT_LIBEXEC / "godwit-verbs-probe")) return;
    facts_["devices"] = ask("godwit-verbs-probe", {}, "The RDMA devices cannot be listed",
                            "Check that rdma-core is installed and that ibv_devinfo works")
                            .value("devices", Json());
    for (const Json& device : facts_["devices"]) {
      const auto active = [](const Json& port) {
        const std::string state = port.value("state", "");
        return state == "active" || state.ends_with("ACTIVE");
      };
      const Json ports = device.value("ports", Json::array());
      if (std::none_of(ports.begin(), ports.end(), active)) {
        problem(text("No port of ", device.value("name", ""), " is active"),
                "Check the cable, the interface and, on InfiniBand, the subnet manager");
      }
    }
  }

  void check_copies() {
    const std::string obstacle = cross_process_copy_obstacle();
    const auto scope = kernel_setting("kernel/yama/ptrace_scope");
    facts_["cross_process_copies"] = {
        {"allowed", obstacle.empty()}, {"reason", obstacle}, {"ptrace_scope", or_null(scope)}};
    if (obstacle.empty()) return;
    problem(text("Cross-process copies are forbidden (", obstacle,
                 "), so large transfers in ordinary memory are slower"),
            scope > 1 ? "Run sysctl kernel.yama.ptrace_scope=1, or allocate with MPI_Alloc_mem"
                      : "Allow process_vm_readv and process_vm_writev in the container (--cap-add "
                        "SYS_PTRACE), or allocate with MPI_Alloc_mem");
  }

  void check_limits() {
    const auto locked = soft_limit(RLIMIT_MEMLOCK);
    const auto descriptors = soft_limit(RLIMIT_NOFILE);
    const auto address_space = soft_limit(RLIMIT_AS);
    const auto file_size = soft_limit(RLIMIT_FSIZE);
    facts_["limits"] = {{"locked_bytes", or_null(locked)},
                        {"descriptors", or_null(descriptors)},
                        {"address_space_bytes", or_null(address_space)},
                        {"file_bytes", or_null(file_size)},
                        {"mappings", or_null(kernel_setting("vm/max_map_count"))}};
    if (locked && !facts_["devices"].empty()) {
      problem("Locked memory is limited, and RDMA locks every buffer that it uses",
              "Run ulimit -l unlimited; for all nodes, set memlock in /etc/security/limits.conf "
              "and LimitMEMLOCK for the batch system's daemon");
    }
    if (descriptors && *descriptors < 1024) {
      problem("Few files may be open, and mpirun needs several for each rank",
              "Run ulimit -n 1024");
    }
    if (address_space) {
      problem("Address space is limited, and each rank maps its neighbours' shareable memory",
              "Run ulimit -v unlimited");
    }
    if (file_size) {
      problem("File size is limited, which also limits a rank's shareable memory",
              "Run ulimit -f unlimited");
    }
  }

  fs::path prefix_ = installation();
  Json facts_;
  Json loaded_;
  Json problems_ = Json::array();
  bool broken_ = false;
};

}  // namespace

int show_info(bool as_json) {
  const Survey survey;
  if (as_json) {
    std::cout << survey.facts().dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  } else {
    print_facts(survey.facts(), std::cout);
  }
  return survey.broken() ? 1 : 0;
}

}  // namespace godwit::cli
