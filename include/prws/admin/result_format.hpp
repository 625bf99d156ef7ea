#pragma once

#include <nlohmann/json.hpp>
#include <string>

// Each command returns JSON. These functions format it for scripts or for a terminal.
namespace prws::admin {

using Json = nlohmann::ordered_json;

std::string format_json(const Json& result);

// Formats an array of objects as a table, an object as one line for each value, and a string as
// itself.
std::string format_table(const Json& result);

}  // namespace prws::admin
