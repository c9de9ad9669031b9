#include "bench.hpp"

#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include <memory>

#include "bench_contest.hpp"
#include "bench_display.hpp"
#include "bench_json.hpp"
#include "environment.hpp"

namespace godwit::cli {
namespace {

using namespace bench;

struct Options {
  Plan plan;
  Names patterns;
  std::string launcher = "mpirun -n 2";
  Names contenders;
  Names groups{"rma/allocate", "rma/alloc_mem", "rma/dynamic", "rma/malloc",
               "p2p",          "rewritten",     "part",        "app"};
  bool no_floors = false;
  bool json = false;
  std::string svg_file;
};

std::vector<Contender> contenders_of(const Options& options, const std::string& program) {
  if (options.contenders.empty()) {
    const std::string job = options.launcher + " " + shell_quoted(program);
    return {{"godwit", shell_quoted(installation() / "bin/godwit") + " exec " + job},
            {"stock", "env OMPI_MCA_godwit_enable=0 " + job}};
  }
  std::vector<Contender> contenders;
  for (const std::string& text : options.contenders) {
    const size_t equals = text.find('=');
    const std::string name = text.substr(0, equals);
    if (equals == 0 || equals == std::string::npos ||
        std::ranges::count(contenders, name, &Contender::name) > 0) {
      throw CLI::ValidationError{"--contender", text + " is not NAME=COMMAND with a new name"};
    }
    contenders.push_back({name, text.substr(equals + 1)});
  }
  return contenders;
}

Group group_of(const std::string& text) {
  const size_t equals = text.find('=');
  Group group{.pattern = text.substr(0, equals)};
  if (equals == std::string::npos) return group;
  char* end = nullptr;
  group.target = std::strtod(text.c_str() + equals + 1, &end);
  if (*end != '\0' || !(*group.target > 0)) {
    throw CLI::ValidationError{"--group", "the target in " + text + " is not a positive number"};
  }
  return group;
}

void run_benchmark(const Options& options) {
  const std::string program = installation() / GODWIT_LIBEXEC / "godwit-bench";
  Plan plan = options.plan;
  plan.contenders = contenders_of(options, program);
  for (const std::string& text : options.groups) plan.groups.push_back(group_of(text));
  plan.cases = list_cases(program, options.patterns);
  if (!options.no_floors) plan.floor_cases = list_cases(program, {"floor"});
  std::ofstream chart;
  if (!options.svg_file.empty()) chart.open(options.svg_file);
  if (!chart) throw std::runtime_error{"cannot write " + options.svg_file};

  const Report report = hold_contest(plan);
  std::cout << (options.json ? as_json(report) + "\n" : as_tables(report));
  if (chart.is_open()) chart << as_svg(report);
  for (const Group& group : report.groups) {
    if (summarise(group).failed > 0) throw CLI::RuntimeError{1};
  }
}

}  // namespace

void add_bench_command(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  Plan& plan = options->plan;
  CLI::App& bench =
      *app.add_subcommand("bench", "Time Godwit against stock Open MPI on your nodes");
  bench.option_defaults()->always_capture_default();
  bench.add_option("patterns", options->patterns, "Only these cases, such as p2p or 'rma/*/put'")
      ->default_str("");
  CLI::Option* launcher =
      bench.add_option("--launcher", options->launcher, "What starts an even number of ranks");
  bench.add_flag("--json", options->json, "Print JSON in place of the tables");
  bench.add_option("--svg", options->svg_file, "Also draw a chart, in this file");
  bench.add_option("--turns", plan.turns, "How often each contender runs each case")
      ->check(CLI::Range(1, 1000));
  bench.add_option("--scale", plan.pace.scale, "Sample each case this many times as long")
      ->check(CLI::Range(0.0, 1000.0));
  bench.add_option("--limit", plan.pace.limit, "Seconds after which a batch counts as hung")
      ->check(CLI::Range(1, 3600));
  bench
      .add_option("--contender", options->contenders,
                  "NAME=COMMAND that starts the benchmark program, once for each contender; "
                  "the first is compared with the best of the others")
      ->allow_extra_args(false)
      ->default_str("")
      ->excludes(launcher);
  bench.add_option("--group", options->groups, "PATTERN or PATTERN=TARGET, once for each group")
      ->allow_extra_args(false)
      ->default_str("");
  bench.add_flag("--no-floors", options->no_floors, "Leave out the floors, which suit one node");
  CLI::Option* samples =
      bench.add_option("--samples", plan.samples_file, "Add the peers' samples to this file");
  bench.add_option("--only", plan.only, "Run only these contenders, and read the saved samples")
      ->needs(samples);
  bench.callback([options] { run_benchmark(*options); });
}

}  // namespace godwit::cli
