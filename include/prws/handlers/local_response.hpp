#pragma once

#include "prws/http/stream.hpp"

// Responses that prws generates itself.
namespace prws::handlers {

// For a response to which no site's options apply.
inline constexpr std::string_view headers_without_policy =
    "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n";

// Responds with `status` in place of the stream's handler, if it has one. `detail` follows the
// status in the body. The response head must not have been encoded yet.
void set_local_response(http::Stream& stream, http::Status status, std::string_view detail = {});

// Adds the headers that `stream.response.status` requires: Allow or Retry-After.
void add_status_headers(http::Stream& stream);

// Sets a body that names `stream.response.status`: HTML for an error if the client accepts it, and
// otherwise plain text. `detail` is empty, or a literal that begins with ": ".
void set_status_body(http::Stream& stream, std::string_view detail = {});

}  // namespace prws::handlers
