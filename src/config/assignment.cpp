#include "prws/config/assignment.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <filesystem>

#include "prws/config/environment.hpp"
#include "prws/config/toml.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::config {
namespace {

std::string format_literal(const std::string& value) {
  std::int64_t number = 0;
  std::from_chars(value.data(), value.data() + value.size(), number);
  const bool is_bare = value == "true" || value == "false" || value == std::to_string(number);
  return is_bare ? value : quote_toml_string(value);
}

std::string format_template(const std::string& value_template) {
  return fmt::format("{{ env = {} }}", quote_toml_string(value_template));
}

}  // namespace

std::string get_template(const Assignment& assignment, std::size_t index) {
  return index < assignment.templates.size() ? assignment.templates[index] : "";
}

Assignment make_assignment(std::string_view key, std::string_view value, std::string origin) {
  value = util::trim_whitespace(value);
  Assignment assignment{
      parse_key(key), {std::string(value)}, std::move(origin), std::filesystem::current_path()};
  if (value.find_first_of("\"'[") != 0) return assignment;
  // What is not valid TOML, such as [::1]:80, is unquoted text.
  if (parse_toml_value(value, assignment)) return assignment;
  std::string compact_value(value);
  std::erase(compact_value, ' ');
  if (compact_value.starts_with("[{env=")) {
    throw Error(format_diagnostic(
        assignment, R"(invalid TOML; in a shell, write '[{ env = "NAME" }]' with both quotes)"));
  }
  return assignment;
}

void check_key_limits(const Key& key, std::string_view origin) {
  if (key.size() > max_key_parts) {
    throw Error(fmt::format("{}: a key may have at most {} dotted parts", origin, max_key_parts));
  }
  std::size_t size = 0;
  for (const std::string& part : key) size += part.size();
  if (size > max_key_size) {
    throw Error(fmt::format("{}: a key may be at most {} KiB long", origin, max_key_size >> 10));
  }
}

Key parse_key(std::string_view text) {
  Key key(1);
  char quote = 0;
  for (const char c : util::trim_whitespace(text)) {
    if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (c == '.' && quote == 0) {
      key.emplace_back();
    } else {
      key.back() += c;
    }
  }
  check_key_limits(key, "invalid key");
  return key;
}

std::string join_key_parts(std::span<const std::string> key) {
  return fmt::to_string(fmt::join(key, "."));
}

std::string format_key(std::span<const std::string> key) {
  constexpr util::CharacterSet bare_characters("_-");
  std::vector<std::string> parts;
  for (const std::string& part : key) {
    const bool is_bare = !part.empty() && bare_characters.contains_all(part);
    parts.push_back(is_bare ? part : quote_toml_string(part));
  }
  return join_key_parts(parts);
}

std::string format_value(const Assignment& assignment, bool is_list) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < assignment.values.size(); ++i) {
    const std::string value_template = get_template(assignment, i);
    parts.push_back(value_template.empty() ? format_literal(assignment.values[i])
                                           : format_template(value_template));
  }
  const bool is_scalar = !is_list && parts.size() == 1 && assignment.templates.empty();
  return is_scalar ? parts[0] : fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string describe_value(const Assignment& assignment, const std::string& text) {
  constexpr std::size_t max_printed_size = 200;
  for (std::size_t i = 0; i < assignment.templates.size(); ++i) {
    if (assignment.templates[i].empty() || assignment.values[i] != text) continue;
    return fmt::format("the value of {}{}",
                       format_template(assignment.templates[i].substr(0, max_printed_size)),
                       text.ends_with('\n') ? ", which ends with a line break" : "");
  }
  return fmt::format("\"{}{}\"", text.substr(0, max_printed_size),
                     text.size() > max_printed_size ? "..." : "");
}

std::string format_diagnostic(const Assignment& assignment, std::string_view message) {
  return telemetry::escape_control_characters(fmt::format("{}: {}: {}{}", assignment.origin,
                                                          format_key(assignment.key), message,
                                                          get_environment_hint(assignment)));
}

}  // namespace prws::config
