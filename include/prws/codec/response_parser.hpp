#pragma once

#include "prws/codec/client_codec.hpp"

// The syntax of HTTP/1 response heads, which CGI shares.
namespace prws::codec {

struct ParsedResponseHead : UpstreamHead {
  std::string_view error;  // empty if the head is valid
  bool is_chunked = false;
  bool keep_alive = false;
};

// `head` is a status line and headers, and ends with its blank line. The result is valid until this
// thread's next call.
ParsedResponseHead parse_response_head(std::string_view head);

}  // namespace prws::codec
