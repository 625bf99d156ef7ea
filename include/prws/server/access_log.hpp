#pragma once

#include <string_view>

#include "prws/config/settings.hpp"
#include "prws/http/stream.hpp"

namespace prws::server {

// One line of ASCII, whatever the request contains. It is valid until this thread's next call.
std::string_view format_access_line(const http::Stream& stream, Instant now,
                                    config::AccessFormat format);

}  // namespace prws::server
