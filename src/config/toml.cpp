#include "prws/config/toml.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>

#include "prws/config/environment.hpp"
#include "prws/os/file.hpp"
#include "prws/os/timeout.hpp"
#include "prws/util/text.hpp"

namespace prws::config {
namespace {

struct LimitViolation {
  std::size_t offset;
  std::string message;
};

// Returns the offset of the last character of the string that opens at `start`.
std::size_t find_string_end(std::string_view text, std::size_t start) {
  const char quote = text[start];
  const std::string triple_quote(3, quote);
  const bool is_multiline = text.substr(start, 3) == triple_quote;
  for (std::size_t i = start + (is_multiline ? 3 : 1); i < text.size(); ++i) {
    if (quote == '"' && text[i] == '\\') {
      ++i;
    } else if (!is_multiline && (text[i] == quote || text[i] == '\n')) {
      return i;
    } else if (is_multiline && text.substr(i, 3) == triple_quote) {
      return std::min(text.find_first_not_of(quote, i), text.size()) - 1;
    }
  }
  return text.size();
}

// toml++ recurses once for each part of a dotted key, with no limit of its own, so the limits are
// checked before it parses the text. Adds the key parts and array elements to `item_count`.
std::optional<LimitViolation> find_limit_violation(std::string_view text, std::size_t& item_count) {
  std::size_t part_count = 1;
  std::size_t depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || c == '\'') i = find_string_end(text, i);
    if (c == '#') i = std::min(text.find('\n', i), text.size()) - 1;
    if (c == '\n') part_count = 1;
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (c != '.' && c != '=' && c != ',' && c != '[' && c != '{') continue;

    part_count = c == '.' ? part_count + 1 : 1;
    if (part_count > max_key_parts) {
      return {{i, fmt::format("a key may have at most {} dotted parts", max_key_parts)}};
    }
    if ((c == '[' || c == '{') && ++depth > max_nesting_depth) {
      return {{i, fmt::format("arrays and inline tables may be nested at most {} deep",
                              max_nesting_depth)}};
    }
    if (++item_count > max_item_count) {
      return {{i, fmt::format("a config may have at most {} key parts and array elements",
                              max_item_count)}};
    }
  }
  return std::nullopt;
}

std::string describe_size_limit() {
  return fmt::format("a config may be at most {} MiB, with its included files and variables",
                     max_config_size >> 20);
}

std::string convert_scalar(const toml::node& node) {
  if (const auto* string = node.as_string()) return string->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (!node.is_value()) {
    throw Error("expected a value or a list of values; a table takes single brackets");
  }
  std::ostringstream stream;
  stream << toml::node_view(node);
  return stream.str();
}

void append_element(const toml::node& element, Assignment& assignment, ConfigSize& total_size) {
  const toml::table* table = element.as_table();
  if (table == nullptr || !table->is_inline() || !table->contains("env")) {
    assignment.values.push_back(convert_scalar(element));
    return;
  }
  const auto* value_template = table->get_as<std::string>("env");
  if (value_template == nullptr || table->size() != 1) {
    throw Error(R"(expected { env = "NAME" } or { env = "${NAME:-DEFAULT}" }, with no other key)");
  }
  append_expanded_value(assignment, value_template->get());
  total_size.byte_count += assignment.values.back().size();
  if (total_size.byte_count > max_config_size) throw Error(describe_size_limit());
}

// Throws Error unless `node` is a scalar, or an array of scalars and { env = "TEMPLATE" } tables.
void assign_values(const toml::node& node, Assignment& assignment, ConfigSize& total_size) {
  assignment.values.clear();
  try {
    if (const toml::array* array = node.as_array()) {
      for (const toml::node& element : *array) append_element(element, assignment, total_size);
    } else {
      assignment.values.push_back(convert_scalar(node));
    }
  } catch (const Error& error) {
    throw Error(format_diagnostic(assignment, error.what()));
  }
}

using PositionedAssignments = std::vector<std::pair<toml::source_position, Assignment>>;

// `parent.origin` is the file's name.
void flatten_table(const toml::table& table, const Assignment& parent, ConfigSize& total_size,
                   PositionedAssignments& output) {
  for (const auto& [name, node] : table) {
    Assignment child = parent;
    child.key.emplace_back(name.str());
    std::string location = fmt::format("{}:{}", parent.origin, name.source().begin.line);
    check_key_limits(child.key, location);
    os::report_progress(parent.origin);
    if (node.is_table()) {
      flatten_table(*node.as_table(), child, total_size, output);
      continue;
    }
    child.origin = std::move(location);
    assign_values(node, child, total_size);
    output.emplace_back(name.source().begin, std::move(child));
  }
}

// Returns advice to append to the parser's message, or an empty string.
std::string get_syntax_hint(std::string_view text, const toml::parse_error& error) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return "; the file is UTF-16, so save it as UTF-8";
  }
  const std::string_view description = error.description();
  if (description.find("utf-8") != description.npos) return "; save the file as UTF-8";
  for (auto number = error.source().begin.line; number > 1; --number) util::take_until(text, '\n');
  std::string_view line = util::take_until(text, '\n');
  if (line.substr(0, line.size() - 1).find('\r') != line.npos) {
    return "; save the file with LF or CRLF line ends";
  }
  if (line.find("\u00A0") != line.npos) return "; replace the no-break space with an ASCII space";
  if (line.starts_with("```")) return "; remove the Markdown code fence";
  util::take_until(line, '=');
  const std::string_view value = util::trim_whitespace(line);
  const bool is_unquoted = !value.empty() && value.find_first_of("\"'[{") != 0 &&
                           description.find("redefine") == description.npos;
  return is_unquoted ? "; strings, sizes and durations need straight quotes, like \"15s\"" : "";
}

std::string read_config_text(const std::string& path, ConfigSize& total_size) {
  os::report_progress(path);
  try {
    std::string text = os::read_file(path);
    total_size.byte_count += text.size();
    if (total_size.byte_count <= max_config_size) return text;
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::file_too_large) {
      throw Error(fmt::format("cannot read {}", error.what()));
    }
  }
  throw Error(fmt::format("{}: {}", path, describe_size_limit()));
}

}  // namespace

Assignments read_toml_file(const std::string& path, const std::string& base_directory,
                           ConfigSize& total_size) {
  const std::string text = read_config_text(path, total_size);
  if (const auto violation = find_limit_violation(text, total_size.item_count)) {
    const auto line = std::ranges::count(std::string_view(text).substr(0, violation->offset), '\n');
    throw Error(fmt::format("{}:{}: {}", path, line + 1, violation->message));
  }
  PositionedAssignments positioned;
  try {
    flatten_table(toml::parse(text),
                  {{}, {}, path, base_directory, std::filesystem::absolute(path)}, total_size,
                  positioned);
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}:{}: {}{}", path, error.source().begin.line, error.description(),
                            get_syntax_hint(text, error)));
  }
  os::report_progress(path);
  std::ranges::sort(positioned, [](const auto& a, const auto& b) { return a.first < b.first; });
  Assignments assignments;
  assignments.reserve(positioned.size());
  for (auto& [position, assignment] : positioned) assignments.push_back(std::move(assignment));
  return assignments;
}

bool parse_toml_value(std::string_view text, Assignment& assignment) {
  ConfigSize size;
  if (const auto violation = find_limit_violation(text, size.item_count)) {
    throw Error(fmt::format("{}: {}", assignment.origin, violation->message));
  }
  try {
    assign_values(toml::parse(fmt::format("value = {}", text)).at("value"), assignment, size);
    return true;
  } catch (const toml::parse_error&) {
    return false;
  }
}

std::string quote_toml_string(const std::string& text) {
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return stream.str();
}

}  // namespace prws::config
