#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "prws/config/assignment.hpp"

namespace prws::config {

// Returns the candidate that `text` is most likely a misspelling of, or an empty string if none is
// close.
std::string find_closest_match(std::string_view text, const std::vector<std::string>& candidates);

// Returns the advice for an unknown key.
std::string suggest_key(const Key& key);

}  // namespace prws::config
