#pragma once

#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <optional>
#include <string_view>

#include "prws/http/status.hpp"
#include "prws/util/assert.hpp"

namespace prws::http {

// The status and headers of a response, for any HTTP version. The codec adds the framing headers:
// Content-Length, Transfer-Encoding and Connection.
struct ResponseHead {
  // `lines` is any number of "Name: value\r\n" lines. It must stay valid until the stream is
  // closed, so it is a literal, or lies in a pinned cache entry or in the stream's arena.
  void add_headers(std::string_view lines) {
    PRWS_ASSERT(header_blocks.size() < header_blocks.capacity());
    header_blocks.push_back(lines);
  }

  bool allows_body() const { return http::allows_body(status); }

  std::size_t get_headers_size() const {
    std::size_t size = 0;
    for (const std::string_view lines : header_blocks) size += lines.size();
    return size;
  }

  Status status = Status::ok;
  bool has_date = false;                        // otherwise the codec adds Date
  std::optional<std::uint64_t> content_length;  // empty: chunked, or until END_STREAM
  boost::container::static_vector<std::string_view, 8> header_blocks;
};

}  // namespace prws::http
