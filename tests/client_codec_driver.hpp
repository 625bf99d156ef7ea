#pragma once

#include <fmt/format.h>

#include "prws/codec/client_codec.hpp"

namespace prws::test {

// Everything that a client codec reports about one response.
struct DecodedResponse {
  bool operator==(const DecodedResponse&) const = default;

  codec::DecodeStatus status = codec::DecodeStatus::incomplete;
  std::string heads;  // for each, the status and the header lines
  std::optional<std::uint64_t> content_length;
  std::string body;
  std::string error_output;
  bool is_reusable = false;
};

// Sends `request`, and decodes `response` in parts of `part_size` bytes.
inline DecodedResponse decode_in_parts(codec::ClientCodec& codec, std::string_view response,
                                       std::size_t part_size,
                                       const codec::ClientRequest& request = {"GET", "/", ""}) {
  struct Recorder final : codec::ResponseSink {
    void on_head(const codec::UpstreamHead& head) override {
      result.heads += fmt::format("{}\r\n", http::to_code(head.status));
      for (const http::Header& header : head.headers)
        http::append_header(result.heads, header.name, header.value);
      result.content_length = head.content_length;
    }
    void on_body(std::string_view bytes) override { result.body += bytes; }
    void on_error_output(std::string_view text) override { result.error_output += text; }

    DecodedResponse result;
  } recorder;

  std::string unused_output;
  codec.encode_head(request, unused_output);
  DecodedResponse& result = recorder.result;
  while (!response.empty() && result.status == codec::DecodeStatus::incomplete) {
    const std::string part(response.substr(0, part_size));
    response.remove_prefix(part.size());
    result.status = codec.decode_response(part, recorder);
  }
  result.is_reusable =
      result.status == codec::DecodeStatus::complete && codec.is_reusable() && response.empty();
  return result;
}

}  // namespace prws::test
