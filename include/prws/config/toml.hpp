#pragma once

#include <string>
#include <string_view>

#include "prws/config/assignment.hpp"

// All use of toml++.
namespace prws::config {

constexpr std::size_t max_config_size = 16 << 20;
constexpr std::size_t max_nesting_depth = 16;      // of arrays and inline tables
constexpr std::size_t max_item_count = 1'000'000;  // of key parts and array elements

// The totals over all files of a config, to which the limits apply.
struct ConfigSize {
  std::size_t byte_count = 0;  // includes the values from the environment
  std::size_t item_count = 0;
};

// Returns the assignments in the order of the file, with `base_directory` for their relative paths.
// Adds the file's size to `total_size`. Throws Error.
Assignments read_toml_file(const std::string& path, const std::string& base_directory,
                           ConfigSize& total_size);

// Parses a string or an array into the values of `assignment`. Returns false, and changes nothing,
// if `text` is not valid TOML. Throws Error if it is not a valid value or exceeds a limit.
bool parse_toml_value(std::string_view text, Assignment& assignment);

std::string quote_toml_string(const std::string& text);

}  // namespace prws::config
