#pragma once

#include "prws/http/stream.hpp"

namespace prws::handlers {

// Limits the stream's response body to the max_bandwidth of its path, if there is one. It is for a
// stream with request rules whose response is ready, and may be called repeatedly.
void throttle_response(http::Stream& stream, Instant now);

}  // namespace prws::handlers
