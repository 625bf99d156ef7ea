#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "prws/util/number.hpp"

// WebStone's file lists, with lines of `URL WEIGHT #SIZE`. These functions throw
// std::runtime_error.
namespace prws::webstone {

struct Page {
  std::string path;  // percent-encoded
  double weight = 1;
  std::optional<std::uint64_t> size;
};

using FileList = std::vector<Page>;

using util::parse_number;

// `name` appears in error messages.
FileList parse_file_list(std::string_view text, std::string_view name);

// Lists WebStone's five files. If `copies` is above 1, each copy has its own directory.
std::string build_standard_file_list(unsigned copies);

// Creates the missing files and returns their number. Never overwrites a file.
std::size_t generate_files(const FileList& pages, const std::filesystem::path& root);

}  // namespace prws::webstone
