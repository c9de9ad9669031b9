// MCA parameters that accept values as people type them, and explain the ones that they refuse.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace godwit::mca {

/// Ignores surrounding spaces and case. Accepts 64k, 64 KiB, 1.5g and 0x40.
[[nodiscard]] std::optional<std::uint64_t> parse_number(std::string_view typed);
/// Accepts 1, true, yes, on and their opposites.
[[nodiscard]] std::optional<bool> parse_flag(std::string_view typed);
[[nodiscard]] std::string_view trim(std::string_view typed);
[[nodiscard]] std::string lower_case(std::string_view typed);
/// Splits at `separator` and trims each item. An empty text has no items.
[[nodiscard]] std::vector<std::string_view> split(std::string_view typed, char separator);

/// One parameter. It has its default until `register_component` reads the user's value.
class Setting {
 public:
  static Setting flag(const char* name, bool initial, const char* help);
  static Setting number(const char* name, const char* initial, std::uint64_t least,
                        std::uint64_t most, const char* help);
  /// The first choice is the default, and `value` gives the position of the one chosen.
  static Setting choice(const char* name, std::initializer_list<const char*> choices,
                        const char* help);
  static Setting words(const char* name, const char* initial, const char* help);

  [[nodiscard]] std::uint64_t value() const { return value_; }
  [[nodiscard]] bool on() const { return value_ != 0; }
  /// The value in force, trimmed.
  [[nodiscard]] const std::string& typed() const { return typed_; }
  [[nodiscard]] bool is_default() const { return typed_ == initial_; }

  /// Returns false, and keeps the value, if `typed` is not one that `expected` describes.
  bool assign(std::string_view typed);
  [[nodiscard]] std::string expected() const;

  /// Makes this an MCA variable and reads its value. ompi_info shows only variables of frameworks
  /// that it knows, so one outside them gets a synonym in the framework `listed_under`.
  void register_as(const char* project, const char* framework, const char* component,
                   const char* listed_under = nullptr);
  [[nodiscard]] const char* name() const { return name_; }

 private:
  enum class Kind { flag, number, choice, words };
  Setting(Kind kind, const char* name, const char* initial, const char* help);
  [[nodiscard]] std::optional<std::uint64_t> parse(std::string_view typed) const;

  std::uint64_t value_ = 0;
  Kind kind_;
  const char* name_;
  const char* initial_;
  const char* help_;
  std::uint64_t least_ = 0;
  std::uint64_t most_ = UINT64_MAX;
  std::vector<const char*> choices_;
  std::string typed_;
  char* storage_ = nullptr;  // Open MPI's, once registered.
};

/// The parameters that all components share, each named godwit_NAME.
struct SharedSettings {
  Setting enable = Setting::flag(
      "enable", false, "Use every Godwit component that fits, without naming it with --mca");
  Setting use_shm = Setting::flag(
      "use_shm", true,
      "Reach ranks of the same node through shared memory. With 0 they take the network path");
  Setting use_cma = Setting::flag(
      "use_cma", true, "Use process_vm_readv and process_vm_writev where the kernel allows them");
  Setting shm_limit = Setting::number(
      "shm_limit", "0", 0, UINT64_MAX,
      "Most bytes of shareable memory that one rank hands out; beyond it, ordinary memory is used. "
      "0 means the size of the node's memory");
  Setting patience = Setting::number(
      "patience", "200", 0, 60'000'000,
      "Microseconds that an origin waits for a target on another node to enter MPI, before it "
      "finishes the operation itself by RDMA");
  Setting report =
      Setting::flag("report", false,
                    "At MPI_Finalize, print which paths served the job and what would be faster");
  Setting report_ranks =
      Setting::number("report_ranks", "4", 1, UINT64_MAX,
                      "How many ranks, counting from rank 0, print their report");

  [[nodiscard]] std::vector<Setting*> all() {
    return {&enable, &use_shm, &use_cma, &shm_limit, &patience, &report, &report_ranks};
  }
};

[[nodiscard]] SharedSettings& settings();

}  // namespace godwit::mca
