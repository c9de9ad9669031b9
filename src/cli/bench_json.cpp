#include "bench_json.hpp"

#include <nlohmann/json.hpp>

namespace godwit::cli::bench {
namespace {

using Json = nlohmann::json;

Json unless_zero(double value) { return value == 0 ? Json{} : Json(value); }

Json describe(const Comparison& one) {
  Json json{{"name", one.name},
            {"nanoseconds", unless_zero(one.time)},
            {"crossing_nanoseconds", unless_zero(one.crossing)},
            {"ratio", one.counts() ? Json(one.ratio()) : Json{}},
            {"unmatched_peers", one.unmatched},
            {"failed_peers", one.lost}};
  if (!one.failure.empty()) json["failure"] = one.failure;
  if (one.has_ratio())
    json["best_peer"] = {{"name", one.best_peer}, {"nanoseconds", one.best_time}};
  return json;
}

Json describe(const Group& group) {
  const Summary summary = summarise(group);
  Json json{{"name", group.pattern},
            {"geometric_mean", unless_zero(summary.mean)},
            {"worst_ratio", unless_zero(summary.worst)},
            {"worst_case", summary.worst_case}};
  if (group.target) {
    json["target"] = *group.target;
    json["verdict"] = summary.verdict;
  }
  for (const Comparison& one : group.cases) json["cases"].push_back(describe(one));
  return json;
}

}  // namespace

std::optional<Record> parse_record(const std::string& line) {
  try {
    const Json json = Json::parse(line);
    Record record{json.value("contender", ""), json.at("case"), {{}, json.value("failure", "")}};
    for (const Json& sample : json.at("samples")) {
      record.outcome.samples.push_back({sample.at(0), sample.at(1), sample.at(2)});
    }
    return record;
  } catch (const Json::exception&) {
    return {};
  }
}

std::string as_json(const Record& record) {
  Json json{{"contender", record.contender}, {"case", record.name}, {"samples", Json::array()}};
  if (!record.outcome.failure.empty()) json["failure"] = record.outcome.failure;
  for (const auto& [time, before, after] : record.outcome.samples) {
    json["samples"].push_back({time, before, after});
  }
  return json.dump();
}

std::string as_json(const Report& report) {
  Json json{{"subject", report.subject}, {"peers", report.peers}, {"floors", Json::array()}};
  for (const Group& group : report.groups) json["groups"].push_back(describe(group));
  for (const Floor& floor : report.floors) {
    json["floors"].push_back(
        {{"name", floor.name}, {floor.most ? "ratio" : "nanoseconds", floor.value}});
  }
  return json.dump(2);
}

}  // namespace godwit::cli::bench
