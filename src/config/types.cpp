#include "prws/config/types.hpp"

#include <charconv>
#include <cmath>
#include <filesystem>
#include <map>

#include "prws/util/number.hpp"

namespace prws::config {
namespace {

using UnitFactors = std::map<std::string, double>;

// Converts "1.5 MiB" to bytes, or "2m" to nanoseconds.
std::optional<std::int64_t> parse_quantity(std::string_view text, const UnitFactors& units) {
  double amount = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
  const auto unit = units.find(util::to_lowercase(util::trim_whitespace({end, text.end()})));
  if (error != std::errc() || !(std::abs(amount) < 1e18)) return std::nullopt;
  if (unit == units.end()) {
    return amount == 0 && end == text.end() ? std::optional(0) : std::nullopt;
  }
  amount *= unit->second;
  return std::abs(amount) < 9e18 ? std::optional(std::llround(amount)) : std::nullopt;
}

Type<std::int64_t> make_quantity_type(std::string_view description, const UnitFactors& units,
                                      std::string_view min_value, std::string_view max_value) {
  return {fmt::format("{} from {} to {}", description, min_value, max_value),
          [units, min = parse_quantity(min_value, units), max = parse_quantity(max_value, units)](
              const std::string& text, const Assignment&) {
            const auto value = parse_quantity(text, units);
            return value >= min && value <= max ? value : std::nullopt;
          }};
}

// ".." is kept, because the component before it may be a symlink.
std::string make_absolute_path(const std::string& path, const std::string& base_directory) {
  if (base_directory.empty() && !path.starts_with('/')) {
    throw Error("a running server needs an absolute path");
  }
  std::filesystem::path result;
  for (const auto& component : std::filesystem::path(base_directory) / path) {
    if (!component.empty() && component != ".") result /= component;
  }
  return result;
}

}  // namespace

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string keyword = util::to_lowercase(text);
  if (keyword == "true" || keyword == "on" || keyword == "yes") return true;
  if (keyword == "false" || keyword == "off" || keyword == "no") return false;
  return std::nullopt;
}

bool has_control_character(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == 0x7f; });
}

namespace types {

Type<bool> boolean() {
  return {"true or false",
          [](const std::string& text, const Assignment&) { return parse_boolean(text); }};
}

Type<std::int64_t> integer(std::int64_t min_value, std::int64_t max_value) {
  return {min_value == max_value ? std::to_string(min_value)
                                 : fmt::format("an integer from {} to {}", min_value, max_value),
          [=](std::string_view text, const Assignment&) {
            const auto value = util::parse_number<std::int64_t>(text);
            return value >= min_value && value <= max_value ? value : std::nullopt;
          }};
}

Type<std::int64_t> byte_size(std::string_view min_value, std::string_view max_value) {
  UnitFactors units{{"", 1}, {"b", 1}};
  double binary = 1;
  double decimal = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "ib"] = binary *= 1024;
    units[prefix + "b"] = decimal *= 1000;
  }
  return make_quantity_type("a size", units, min_value, max_value);
}

Type<Duration> duration(std::string_view min_value, std::string_view max_value) {
  const UnitFactors units{{"us", 1e3}, {"ms", 1e6},   {"s", 1e9},   {"sec", 1e9},
                          {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}};
  const auto type =
      make_quantity_type("a duration with a unit (us, ms, s, m, h)", units, min_value, max_value);
  return {type.description, [type](const std::string& text, const Assignment& assignment) {
            const auto nanoseconds = type.try_parse(text, assignment);
            return nanoseconds ? std::optional<Duration>(*nanoseconds * 1ns) : std::nullopt;
          }};
}

Type<std::int64_t> auto_or(Type<std::int64_t> type) {
  return {"\"auto\" or " + type.description,
          [try_parse = std::move(type.try_parse)](const std::string& text,
                                                  const Assignment& assignment) {
            return util::equals_ignore_case(text, "auto") ? std::optional<std::int64_t>(0)
                                                          : try_parse(text, assignment);
          }};
}

Type<net::Address> address() {
  return {R"(an address and port, like "127.0.0.1:8080", "0.0.0.0:80" or "[::]:80")",
          [](const std::string& text, const Assignment&) { return net::Address::parse(text); }};
}

Type<net::Network> network() {
  return {R"(an address or a network, like "10.0.0.0/8")",
          [](const std::string& text, const Assignment&) { return net::Network::parse(text); }};
}

Type<std::string> file_path(std::vector<std::string> keywords) {
  return {keywords.empty() ? "a path"
                           : fmt::format("a path, or \"{}\"", fmt::join(keywords, "\" or \"")),
          [keywords](const std::string& text,
                     const Assignment& assignment) -> std::optional<std::string> {
            const std::optional<bool> flag = parse_boolean(text);
            const std::string keyword = flag == false ? "off" : util::to_lowercase(text);
            if (std::ranges::count(keywords, keyword) > 0) return keyword == "off" ? "" : keyword;
            if (text.empty() || has_control_character(text) || (!keywords.empty() && flag)) {
              return std::nullopt;
            }
            return make_absolute_path(text, assignment.directory);
          }};
}

Type<std::string> string(std::string description,
                         std::function<std::optional<std::string>(std::string)> normalize) {
  return {std::move(description),
          [normalize = std::move(normalize)](const std::string& text, const Assignment&) {
            return normalize(text);
          }};
}

Type<std::string> string_without(std::string_view forbidden_characters, std::string description) {
  return string(std::move(description), [forbidden_characters](const std::string& text) {
    const bool is_valid =
        !has_control_character(text) && text.find_first_of(forbidden_characters) == text.npos;
    return is_valid ? std::optional(text) : std::nullopt;
  });
}

}  // namespace types
}  // namespace prws::config
