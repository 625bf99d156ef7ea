#include "prws/config/environment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "prws/config/option_path.hpp"
#include "prws/util/text.hpp"

namespace prws::config {
namespace {

bool is_variable_name(std::string_view text) {
  constexpr util::CharacterSet name_characters("_");
  return !text.empty() && (text[0] < '0' || text[0] > '9') && name_characters.contains_all(text);
}

bool is_upper_case_name(std::string_view text) {
  return is_variable_name(text) &&
         std::ranges::none_of(text, [](char c) { return c >= 'a' && c <= 'z'; });
}

// `reference` is the text between the braces of ${NAME} or ${NAME:-DEFAULT}.
std::string expand_reference(std::string_view reference, Assignment& assignment) {
  const std::size_t separator = reference.find(":-");
  const std::string name(reference.substr(0, separator));
  if (!is_variable_name(name) || reference.find("${") != std::string_view::npos) {
    throw Error("expected ${NAME} or ${NAME:-DEFAULT}, without nesting; write a literal $ as $$");
  }
  const char* value = std::getenv(name.c_str());
  if (value != nullptr && *value != '\0') return value;
  if (separator != std::string_view::npos) return std::string(reference.substr(separator + 2));
  if (assignment.missing_variable.empty()) assignment.missing_variable = name;
  return "";
}

std::string expand_template(std::string_view rest, Assignment& assignment) {
  std::string text;
  bool has_reference = false;
  while (!rest.empty() && text.size() <= max_expanded_size) {
    if (rest.starts_with("${")) {
      if (rest.find('}') == std::string_view::npos) throw Error("${ has no closing brace");
      text += expand_reference(util::take_until(rest, '}').substr(2), assignment);
      has_reference = true;
    } else if (rest[0] == '$' && is_variable_name(rest.substr(1, 1))) {
      throw Error("a variable needs braces, like ${NAME}; write a literal $ as $$");
    } else {
      text += rest[0];
      rest.remove_prefix(rest.starts_with("$$") ? 2 : 1);
    }
  }
  if (text.size() > max_expanded_size) {
    throw Error(fmt::format("an expanded value may be at most {} KiB", max_expanded_size >> 10));
  }
  if (!has_reference) throw Error("`env` must be a variable's name, or text that contains ${NAME}");
  return text;
}

// True for "${NAME}" and "$NAME", but not for "$1" or nginx's "$host".
bool has_shell_reference(std::string_view text) {
  util::take_until(text, '$');
  if (text.starts_with('{')) text.remove_prefix(1);
  return is_upper_case_name(text.substr(0, 2));
}

bool has_nested_env_key(const Assignment& assignment) {
  return assignment.templates.empty() && assignment.key.size() > 1 &&
         assignment.key.back() == "env";
}

}  // namespace

void append_expanded_value(Assignment& assignment, const std::string& value_template) {
  std::string value = expand_template(
      is_variable_name(value_template) ? fmt::format("${{{}}}", value_template) : value_template,
      assignment);
  assignment.templates.resize(assignment.values.size());
  assignment.templates.push_back(value_template);
  assignment.values.push_back(std::move(value));
}

void check_variables(const Assignment& assignment) {
  if (assignment.missing_variable.empty()) return;
  throw Error(fmt::format(
      "the environment variable {0} is not set or is empty; set it, or write ${{{0}:-DEFAULT}}",
      assignment.missing_variable));
}

void mask_upstream_secrets(Assignment& assignment) {
  const auto path = assignment.templates.empty() ? std::nullopt : find_option_path(assignment.key);
  if (!path || (path->option->key != "upstream.headers" && path->option->key != "fastcgi.params")) {
    return;
  }
  for (std::size_t i = 0; i < assignment.templates.size(); ++i) {
    // An empty value removes the header or the parameter.
    if (assignment.templates[i].empty() || assignment.values[i].empty()) continue;
    assignment.values[i] = "(from the environment)";
  }
}

std::string diagnose_missing_brackets(const Assignment& assignment) {
  if (!has_nested_env_key(assignment) || assignment.values.size() != 1) return "";
  const std::string& value = assignment.values[0];
  if (!is_upper_case_name(value) && !has_shell_reference(value)) return "";
  const auto path = find_option_path(assignment.key);
  if (!path || !path->member.ends_with(".env")) return "";
  return fmt::format("this sets the name \"{}\"; if that is intended, quote it", path->member);
}

std::string get_environment_hint(const Assignment& assignment) {
  if (!assignment.templates.empty() || assignment.values.empty()) return "";
  if (!has_nested_env_key(assignment) &&
      std::ranges::none_of(assignment.values, has_shell_reference))
    return "";
  return R"( (to use an environment variable, write [{ env = "NAME" }]))";
}

}  // namespace prws::config
