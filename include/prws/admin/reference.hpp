#pragma once

#include <string>

namespace prws::admin {

// Generates docs/reference.md from the tables of options, commands and metrics.
std::string format_reference();

}  // namespace prws::admin
