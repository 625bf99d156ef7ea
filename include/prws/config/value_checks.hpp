#pragma once

#include <string>

#include "prws/config/option_path.hpp"

namespace prws::config {

// Returns why one value of an option cannot have its apparent effect, or an empty string. The
// usual cause is the syntax of another server.
std::string diagnose_value(const OptionPath& path, const std::string& value);

// The same for the mistakes that only a literal can have. A value from the environment, such as a
// password, may contain any text.
std::string diagnose_literal(const OptionPath& path, const std::string& value);

// The same for the PATTERN of a [paths] table.
std::string diagnose_pattern(const std::string& pattern);

}  // namespace prws::config
