#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace prws::config {

// An invalid config. The message gives the location and what is expected.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Key = std::vector<std::string>;

constexpr std::size_t max_key_parts = 64;
constexpr std::size_t max_key_size = 16 << 10;

// A key with its value as text, from the file, --set or the admin socket.
struct Assignment {
  Key key;
  std::vector<std::string> values;  // one, unless the value was written as a list
  std::string origin;               // "prws.toml:12"
  std::string directory;            // the base of relative paths
  std::string config_file = {};     // an absolute path, if the assignment was read from a file

  // Empty unless a value is written as { env = "TEMPLATE" }. It has the templates of `values` up
  // to the last such element, and an empty string for each literal.
  std::vector<std::string> templates = {};
  std::string missing_variable = {};  // the first that `templates` needs and the environment lacks

  bool operator==(const Assignment&) const = default;
};

using Assignments = std::vector<Assignment>;

// Returns the template of `assignment.values[index]`, or an empty string if that is a literal.
std::string get_template(const Assignment& assignment, std::size_t index);

// `value` is unquoted text, or a TOML string or array. Throws Error.
Assignment make_assignment(std::string_view key, std::string_view value, std::string origin);

// Throws Error if `key` exceeds `max_key_parts` or `max_key_size`. `origin` prefixes the message.
void check_key_limits(const Key& key, std::string_view origin);

// Splits a dotted key. Throws Error.
Key parse_key(std::string_view text);

// Joins the parts with dots, and quotes none.
std::string join_key_parts(std::span<const std::string> key);

// Returns TOML syntax.
std::string format_key(std::span<const std::string> key);

// Returns TOML syntax. A value from the environment is printed as its template.
std::string format_value(const Assignment& assignment, bool is_list);

// Returns `text` in quotes for an error message, or a description if it came from the environment.
std::string describe_value(const Assignment& assignment, const std::string& text);

// "ORIGIN: KEY: MESSAGE", on one line.
std::string format_diagnostic(const Assignment& assignment, std::string_view message);

}  // namespace prws::config
