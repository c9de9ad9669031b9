#include <iomanip>
#include <nlohmann/json.hpp>
#include <ostream>

#include "godwit/mca/message.hpp"
#include "info.hpp"

namespace godwit::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string words(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void row(std::ostream& out, const std::string& label, const std::string& value, int width = 22) {
  out << "  " << std::left << std::setw(width) << label << ' ' << value << '\n';
}

void print_components(const Json& facts, std::ostream& out) {
  out << "\nComponents, under godwit exec\n";
  for (const Json& component : facts["components"]) {
    const std::string reason = component["reason"];
    row(out, text(words(component["framework"]), " ", words(component["name"])),
        text(words(component["status"]), ": ", reason.empty() ? words(component["job"]) : reason));
  }
  if (const Json& selected = facts["selected"]; !selected.empty()) {
    out << "  A job of one rank selects pml " << words(selected["pml"]) << " and part "
        << words(selected["part"]) << ".\n";
  }
}

void print_devices(const Json& devices, std::ostream& out) {
  out << "\nRDMA devices\n";
  if (devices.empty()) out << (devices.is_null() ? "  unknown without btl openib\n" : "  none\n");
  for (const Json& device : devices) {
    row(out, words(device["name"]),
        text(device["xrc"] == true ? "XRC" : "no XRC", ", atomics: ", words(device["atomics"])));
    for (const Json& port : device["ports"]) {
      row(out, "  port " + words(port["number"]),
          text(words(port["state"]), ", ", words(port["link_layer"])));
    }
  }
}

void print_machine(const Json& facts, std::ostream& out) {
  out << "\nThis machine\n";
  const Json& copies = facts["cross_process_copies"];
  row(out, "cross-process copies",
      copies["allowed"] == true ? "allowed" : "forbidden: " + words(copies["reason"]));
  for (const auto& [key, limit] : facts["limits"].items()) {
    std::string label = key;
    std::ranges::replace(label, '_', ' ');
    row(out, label, limit.is_null() ? "unlimited" : words(limit));
  }
}

void print_parameters(const Json& parameters, std::ostream& out) {
  if (!parameters.empty()) out << "\nParameters, which ompi_info --all explains\n";
  for (const Json& parameter : parameters) {
    const std::string source = parameter["source"];
    row(out, parameter["name"],
        words(parameter["value"]) + (source == "default" ? "" : text("  (", source, ")")), 40);
  }
}

}  // namespace

void print_facts(const Json& facts, std::ostream& out) {
  out << "Godwit " << words(facts["godwit"]["version"]) << " in "
      << words(facts["godwit"]["prefix"]) << "\nbuilt for Open MPI "
      << words(facts["open_mpi"]["version"]) << " in " << words(facts["open_mpi"]["prefix"])
      << '\n';
  print_components(facts, out);
  print_devices(facts["devices"], out);
  print_machine(facts, out);
  print_parameters(facts["parameters"], out);
  out << (facts["problems"].empty() ? "\nNo problems found.\n" : "\nProblems\n");
  for (const Json& entry : facts["problems"]) {
    out << "  * " << words(entry["problem"]) << ".\n    " << words(entry["remedy"]) << ".\n";
  }
}

}  // namespace godwit::cli
