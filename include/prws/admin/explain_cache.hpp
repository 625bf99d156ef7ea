#pragma once

#include "prws/admin/control.hpp"
#include "prws/http/stream.hpp"

namespace prws::admin {

// Whether the response cache has a response for `stream` and, if not, why. Empty on a path without
// upstream.cache. `control` is null if no server is running.
std::string describe_cache_state(const http::Stream& stream, Control* control);

}  // namespace prws::admin
