#pragma once

#include "prws/routing/virtual_host.hpp"

namespace prws::routing {

// A target is forwarded as it was received, and backends normalise paths in different ways. Returns
// true if one of those ways leads from `raw_path` to another upstream than `policy` has, or to an
// access rule that `policy` does not apply. `policy` is that of the normalised path.
bool is_path_ambiguous(const VirtualHost& site, std::string_view raw_path, const Policy& policy);

}  // namespace prws::routing
