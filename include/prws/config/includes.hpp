#pragma once

#include <string>

#include "prws/config/assignment.hpp"

namespace prws::config {

constexpr std::size_t max_include_depth = 8;
constexpr std::size_t max_included_files = 10'000;

bool is_include(const Assignment& assignment);

// Returns the assignments of the file at `path`, followed by those of the files that it includes,
// depth first. The `include` assignments are replaced by one, at the front, whose values are the
// absolute paths of all included files. Throws Error.
Assignments read_config_files(const std::string& path);

}  // namespace prws::config
