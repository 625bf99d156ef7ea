#pragma once

#include <memory>
#include <string_view>

#include "prws/codec/buffers.hpp"
#include "prws/http/stream.hpp"

// The syntax of HTTP/1 requests.
namespace prws::codec {

struct ParsedHead {
  bool complete = false;  // false: more input is needed
  http::Status status =
      http::Status::ok;  // otherwise the response, after which the connection closes
  std::size_t size = 0;
};

// Parses one request head at the start of `input`.
ParsedHead parse_head(std::string_view input, http::RequestHead& request, http::Scratch& scratch);

// The offset after the first blank line, with LF or CRLF line endings, or npos.
std::size_t find_head_end(std::string_view input);

// Replaces each bare LF with CRLF. `buffer` needs one more byte than `head` for each LF.
std::string_view copy_with_crlf(std::string_view head, std::span<char> buffer);

// False if a long head that was incomplete at `scanned_size` bytes is certainly still incomplete.
// This keeps a client that sends one byte at a time from causing quadratic work.
bool should_parse_again(std::string_view input, std::size_t scanned_size);

// Moves as much of the body from `input` to `stream.request_body` as that has space for, and sets
// its state at the end of the body or at a framing error.
void decode_request_body(InputBuffer& input, http::Stream& stream);

}  // namespace prws::codec
