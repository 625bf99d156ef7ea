#include "prws/codec/chunked_decoder.hpp"

#include "prws/util/assert.hpp"

namespace prws::codec {
namespace {

// Beast waits indefinitely after one, or accepts it within an extension.
bool has_bare_line_feed(std::string_view text) {
  for (std::size_t offset = text.find('\n'); offset != text.npos;
       offset = text.find('\n', offset + 1)) {
    if (offset == 0 || text[offset - 1] != '\r') return true;
  }
  return false;
}

}  // namespace

// Beast decodes a chunked body only after a head, and the head's parser is gone by the next pass.
// So this parser starts from a minimal head.
ChunkedDecoder::ChunkedDecoder() {
  body_limit(boost::none);
  ErrorCode error;
  put(boost::asio::buffer(
          std::string_view("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")),
      error);
  PRWS_ASSERT(!error);
}

ChunkedDecoder::Step ChunkedDecoder::decode_step(std::string_view input,
                                                 std::size_t max_content_size) {
  // A chunk header is followed by at least the last chunk, and Beast 1.81 asserts on less.
  constexpr std::size_t min_header_size = std::string_view("0\r\n\r\n").size();
  const bool is_header = remaining_chunk_size_ == 0;
  if (!is_header) input = input.substr(0, max_content_size);
  content_ = {};
  ErrorCode error = boost::beast::http::error::need_more;
  std::size_t size = 0;
  if (input.size() >= (is_header ? min_header_size : 1))
    size = put(boost::asio::buffer(input), error);

  const bool needs_input = error == boost::beast::http::error::need_more;
  if ((error && !needs_input) ||
      (is_header && has_bare_line_feed(needs_input ? input : input.substr(0, size)))) {
    return {Status::invalid};
  }
  if (needs_input) return {Status::needs_input, size};
  return {is_done() ? Status::complete : Status::progress, size, content_};
}

void ChunkedDecoder::on_chunk_header_impl(std::uint64_t size, Text /*extensions*/,
                                          ErrorCode& /*error*/) {
  remaining_chunk_size_ = size;
}

std::size_t ChunkedDecoder::on_chunk_body_impl(std::uint64_t /*remaining*/, Text bytes,
                                               ErrorCode& /*error*/) {
  content_ = bytes;
  remaining_chunk_size_ -= bytes.size();
  return bytes.size();
}

}  // namespace prws::codec
