#pragma once

#include <string>
#include <vector>

#include "prws/config/assignment.hpp"
#include "prws/config/settings.hpp"

namespace prws::config {

// Returns a line for each setting that is valid but cannot have its apparent effect, and for each
// invalid line of a password file. These do not prevent a start or a reload. `settings` must have
// been built from `assignments`. It reads the disk.
std::vector<std::string> list_warnings(const Assignments& assignments, const Settings& settings);

}  // namespace prws::config
