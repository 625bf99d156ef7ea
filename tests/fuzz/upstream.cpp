// Decodes the input as an upstream's response, in HTTP/1 and in FastCGI, whole and in parts.

#include "../client_codec_driver.hpp"
#include "fuzz.hpp"

namespace prws::test {
namespace {

void check_codec(std::unique_ptr<codec::ClientCodec> (*create_codec)(), std::string_view input) {
  using codec::DecodeStatus;
  const codec::ClientRequest request{
      .method = "GET", .target = "/", .header_lines = "", .wants_websocket = true};
  const DecodedResponse whole = decode_in_parts(*create_codec(), input, input.size(), request);
  const DecodedResponse split =
      decode_in_parts(*create_codec(), input, input.size() % 7 + 1, request);

  // An error may be found earlier or later.
  if (whole.status == DecodeStatus::complete || split.status == DecodeStatus::complete)
    require(whole == split, "a complete response does not depend on how it was split");
  if (whole.content_length && !whole.heads.starts_with('1'))
    require(whole.body.size() <= *whole.content_length, "the body is within its Content-Length");

  std::string_view lines = whole.heads;
  while (!lines.empty()) {
    const std::string_view line = util::take_until(lines, '\n');
    require(line.find_first_of(std::string_view("\r\0", 2)) == line.size() - 1,
            "no header can inject a line");
    require(util::is_token(line.substr(0, line.find_first_of(":\r"))), "a name is a token");
  }
}

}  // namespace

void fuzz(std::string_view input) {
  check_codec(codec::create_http1_client_codec, input);
  check_codec(codec::create_fastcgi_codec, input);
}

}  // namespace prws::test
