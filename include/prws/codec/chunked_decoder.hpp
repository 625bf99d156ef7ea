#pragma once

#include <string_view>

#include "prws/codec/beast_parser.hpp"

namespace prws::codec {

// The chunked transfer coding of a request or a response. Trailers are discarded.
class ChunkedDecoder : BeastParser<true> {
 public:
  enum class Status : std::uint8_t { progress, needs_input, complete, invalid };

  struct Step {
    Status status = Status::progress;
    std::size_t consumed_size = 0;
    std::string_view content = {};  // within the input
  };

  ChunkedDecoder();

  // Decodes one chunk header, or up to `max_content_size` bytes of a chunk.
  Step decode_step(std::string_view input, std::size_t max_content_size);

 private:
  void on_chunk_header_impl(std::uint64_t size, Text extensions, ErrorCode& error) override;
  std::size_t on_chunk_body_impl(std::uint64_t remaining, Text bytes, ErrorCode& error) override;

  std::uint64_t remaining_chunk_size_ = 0;
  std::string_view content_;
};

}  // namespace prws::codec
