#pragma once

#include <optional>

#include "prws/files/body.hpp"
#include "prws/http/codings.hpp"

namespace prws::files {

// Whether `encoded` decodes to `original`. Only the first 32 MiB are decoded. Beyond that the size
// and checksum that the format records are compared, and a format that records no size is rejected.
// May block. Empty if a read fails or no workspace is available.
std::optional<bool> verify_precompressed(const Body& encoded, http::Coding coding,
                                         const Body& original, CacheMemory& memory);

}  // namespace prws::files
