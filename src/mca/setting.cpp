#include "godwit/mca/setting.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "godwit/mca/message.hpp"

namespace godwit::mca {
namespace {

std::optional<std::uint64_t> parse_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view{"kmgt"}.find(unit.front());
  unit.remove_prefix(1);
  if (power == std::string_view::npos || !(unit.empty() || unit == "b" || unit == "ib")) return {};
  return std::uint64_t{1} << (10 * (power + 1));
}

}  // namespace

std::string_view trim(std::string_view typed) {
  constexpr std::string_view padding = " \t\r\n\"'";
  typed.remove_prefix(std::min(typed.find_first_not_of(padding), typed.size()));
  return typed.substr(0, typed.find_last_not_of(padding) + 1);
}

std::string lower_case(std::string_view typed) {
  std::string lower{typed};
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string_view> split(std::string_view typed, char separator) {
  std::vector<std::string_view> items;
  if (trim(typed).empty()) return items;
  for (size_t start = 0; start <= typed.size();) {
    const size_t end = std::min(typed.find(separator, start), typed.size());
    items.push_back(trim(typed.substr(start, end - start)));
    start = end + 1;
  }
  return items;
}

std::optional<std::uint64_t> parse_number(std::string_view typed) {
  const std::string lower = lower_case(trim(typed));
  const char* end = lower.data() + lower.size();
  const bool hexadecimal = lower.starts_with("0x");
  std::uint64_t whole = 0;
  auto [rest, error] =
      std::from_chars(lower.data() + (hexadecimal ? 2 : 0), end, whole, hexadecimal ? 16 : 10);
  if (error != std::errc{}) return {};
  double fraction = 0;
  if (!hexadecimal && rest != end && *rest == '.') {
    rest = std::from_chars(rest, end, fraction, std::chars_format::fixed).ptr;
  }
  const auto unit = parse_unit(trim({rest, end}));
  if (!unit || (*unit == 1 && fraction != 0) || whole > UINT64_MAX / *unit) return {};
  const auto part = static_cast<std::uint64_t>(fraction * static_cast<double>(*unit));
  return whole * *unit + std::min(part, *unit - 1);
}

std::optional<bool> parse_flag(std::string_view typed) {
  constexpr std::array yes{"1", "true", "t", "yes", "y", "on", "enabled"};
  constexpr std::array no{"0", "false", "f", "no", "n", "off", "disabled"};
  const std::string lower = lower_case(trim(typed));
  if (std::ranges::find(yes, lower) != yes.end()) return true;
  if (std::ranges::find(no, lower) != no.end()) return false;
  return {};
}

Setting::Setting(Kind kind, const char* name, const char* initial, const char* help)
    : kind_{kind}, name_{name}, initial_{initial}, help_{help}, typed_{initial} {
  assign(initial);
}

Setting Setting::flag(const char* name, bool initial, const char* help) {
  return {Kind::flag, name, initial ? "1" : "0", help};
}

Setting Setting::number(const char* name, const char* initial, std::uint64_t least,
                        std::uint64_t most, const char* help) {
  Setting setting{Kind::number, name, initial, help};
  setting.least_ = least;
  setting.most_ = most;
  return setting;
}

Setting Setting::choice(const char* name, std::initializer_list<const char*> choices,
                        const char* help) {
  Setting setting{Kind::choice, name, *choices.begin(), help};
  setting.choices_ = choices;
  return setting;
}

Setting Setting::words(const char* name, const char* initial, const char* help) {
  return {Kind::words, name, initial, help};
}

std::optional<std::uint64_t> Setting::parse(std::string_view typed) const {
  switch (kind_) {
    case Kind::flag: return parse_flag(typed);
    case Kind::number: {
      const auto number = parse_number(typed);
      return number >= least_ && number <= most_ ? number : std::nullopt;
    }
    case Kind::choice: {
      const auto found = std::ranges::find(choices_, lower_case(typed));
      if (found == choices_.end()) return {};
      return found - choices_.begin();
    }
    case Kind::words: break;
  }
  return typed.size();
}

bool Setting::assign(std::string_view typed) {
  typed = trim(typed);
  const auto value = parse(typed);
  if (!value) return false;
  value_ = *value;
  typed_ = typed;
  return true;
}

std::string Setting::expected() const {
  switch (kind_) {
    case Kind::flag: return "0 or 1";
    case Kind::number:
      return most_ == UINT64_MAX ? text("a number of at least ", least_)
                                 : text("a number from ", least_, " to ", most_);
    case Kind::choice: {
      std::string list;
      for (const char* choice : choices_) list += text(list.empty() ? "" : " or ", choice);
      return list;
    }
    case Kind::words: break;
  }
  return "text";
}

SharedSettings& settings() {
  // Never destroyed: MPI_Finalize may run from an exit handler.
  static auto* const shared = new SharedSettings;
  return *shared;
}

}  // namespace godwit::mca
