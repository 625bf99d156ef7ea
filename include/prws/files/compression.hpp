#pragma once

#include <memory>

#include "prws/files/resource.hpp"

namespace prws::files {

// Enough workspace to compress a body of `max_hashed_file_size` bytes with any coding.
constexpr std::uint64_t min_workspace_size = 22 << 20;

struct CompressionResult {
  std::shared_ptr<const Representation> representation;  // null if it would not be smaller
  bool is_out_of_memory = false;
};

// `identity` is a snapshot. May wait for workspace.
CompressionResult compress(const Representation& identity, http::Coding coding,
                           CacheMemory& memory);

}  // namespace prws::files
