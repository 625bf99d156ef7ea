#pragma once

#include <string>
#include <string_view>

#include "prws/config/assignment.hpp"

// Environment variables in values: KEY = [{ env = "TEMPLATE" }].
//
// Only a table inside an array is free for this purpose. Any string is a valid literal, and
// `headers.A = { env = "B" }` sets a header named A.env.
namespace prws::config {

constexpr std::size_t max_expanded_size = 64 << 10;

// Expands `value_template` and appends the result to the values of `assignment`. The template is a
// variable's name, or text with ${NAME}, ${NAME:-DEFAULT} and $$. Throws Error if it is invalid.
// A missing variable is only recorded, so that a client can read `admin.socket` from a config
// without the server's environment.
void append_expanded_value(Assignment& assignment, const std::string& value_template);

// Throws Error if `assignment` needs a variable that is not set or is empty.
void check_variables(const Assignment& assignment);

// Replaces the values from the environment that only an upstream may see with a placeholder.
void mask_upstream_secrets(Assignment& assignment);

// Returns a warning for `headers.A = { env = "B" }`, which is valid but is probably meant as a
// variable. Otherwise returns an empty string. The key must be as it was written.
std::string diagnose_missing_brackets(const Assignment& assignment);

// Returns advice to append to a diagnostic, if `assignment` seems to refer to a variable in an
// unsupported syntax. Otherwise returns an empty string.
std::string get_environment_hint(const Assignment& assignment);

}  // namespace prws::config
