#pragma once

#include "prws/config/assignment.hpp"
#include "prws/config/effective_settings.hpp"
#include "prws/config/settings.hpp"

namespace prws::config {

// Applies the assignments to the defaults, in order. It does no disk I/O. Throws Error, with a line
// for each invalid assignment.
Settings build(const Assignments& assignments, const Machine& machine);

// Returns `admin.socket` without parsing other values, which may need variables that only the
// server's environment has. Throws Error.
std::string get_admin_socket(const Assignments& assignments);

// Throws Error if this process cannot access a root, a mount, a password file or a CA file.
void check_files(const Assignments& assignments);

}  // namespace prws::config
