#pragma once

#include <functional>
#include <string>
#include <vector>

#include "prws/config/option_path.hpp"

// Operations on a list of assignments, in which a later one overrides an earlier one.
namespace prws::config {

// Calls `visit` for each assignment. Throws one Error with a line for each invalid key and for each
// std::runtime_error from `visit`.
void visit_assignments(const Assignments& assignments,
                       const std::function<void(const Assignment&, const OptionPath&)>& visit);

Assignments prepend_defaults(const Assignments& assignments);

// Keeps the last value of each key, at the position of the first, with the key in canonical form.
Assignments remove_overridden(const Assignments& assignments);

// Whether the site and path options are identical.
bool have_same_sites(const Assignments& left, const Assignments& right);

struct EffectiveSetting {
  std::string key;
  std::string value;   // in TOML syntax
  std::string origin;  // "default", or the origin of the assignment
};

// Includes the defaults. The order is one in which the result can be read as a config file.
std::vector<EffectiveSetting> list_effective_settings(const Assignments& assignments);

}  // namespace prws::config
