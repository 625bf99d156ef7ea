#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "prws/config/assignment.hpp"
#include "prws/net/address.hpp"
#include "prws/os/clock.hpp"
#include "prws/util/text.hpp"

// The general value types of options. http_types.hpp has those for URLs and headers.
namespace prws::config {

// The reference and the error messages both use `description`.
template <class Value>
struct Type {
  std::string description;
  std::function<std::optional<Value>(const std::string& text, const Assignment&)> try_parse;

  // These throw Error.
  Value parse_text(const std::string& text, const Assignment& assignment) const {
    auto value = try_parse(text, assignment);
    if (value) return *std::move(value);
    throw Error(fmt::format("expected {}, not {}", description, describe_value(assignment, text)));
  }

  Value parse_single(const Assignment& assignment) const {
    if (assignment.values.size() != 1) throw Error("expected " + description + ", not a list");
    return parse_text(assignment.values[0], assignment);
  }

  std::vector<Value> parse_list(const Assignment& assignment) const {
    std::vector<Value> values;
    values.reserve(assignment.values.size());
    for (const std::string& text : assignment.values)
      values.push_back(parse_text(text, assignment));
    return values;
  }
};

std::optional<bool> parse_boolean(std::string_view text);
bool has_control_character(std::string_view text);

// Each function in this namespace is named for the type that it returns.
namespace types {

Type<bool> boolean();
Type<std::int64_t> integer(std::int64_t min_value, std::int64_t max_value);
Type<std::int64_t> byte_size(std::string_view min_value, std::string_view max_value);
Type<Duration> duration(std::string_view min_value, std::string_view max_value);
Type<std::int64_t> auto_or(Type<std::int64_t> type);
Type<net::Address> address();
Type<net::Network> network();

// The result is absolute. Each of `keywords` is returned as it is, except that "off" becomes empty.
Type<std::string> file_path(std::vector<std::string> keywords = {});

// `normalize` returns the canonical form of a valid string.
Type<std::string> string(std::string description,
                         std::function<std::optional<std::string>(std::string)> normalize);
Type<std::string> string_without(std::string_view forbidden_characters, std::string description);

// `names` are in the order of Enum.
template <class Enum>
Type<Enum> enumeration(std::vector<std::string_view> names) {
  return {fmt::format("\"{}\"", fmt::join(names, "\" or \"")),
          [names](const std::string& text, const Assignment&) -> std::optional<Enum> {
            const auto found = std::ranges::find(names, util::to_lowercase(text));
            if (found == names.end()) return std::nullopt;
            return static_cast<Enum>(found - names.begin());
          }};
}

}  // namespace types
}  // namespace prws::config
