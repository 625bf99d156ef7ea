// Frames through the HTTP/2 codec, with handlers that read, discard, stream, fail and time out.

#include "../codec_driver.hpp"
#include "fuzz.hpp"
#include "prws/codec/http2_codec.hpp"

namespace prws::test {
namespace {

void start_response(http::Stream& stream) {
  static const std::string body(70'000, 'x');
  switch (stream.id / 2 % 4) {
    case 0:
      stream.discard_request_body();
      return CodecDriver::set_response(stream, 200, body);
    case 1:
      return;  // it reads its body, and never responds
    default:
      ScriptedProducer& producer = CodecDriver::set_streamed_response(stream);
      producer.bytes = "streamed";
      (stream.id / 2 % 4 == 2 ? producer.has_ended : producer.has_failed) = true;
  }
}

void require_complete_frames(std::string_view bytes) {
  while (!bytes.empty()) {
    require(bytes.size() >= 9, "a frame has a header");
    const auto get_byte = [&](std::size_t index) -> std::size_t {
      return static_cast<std::uint8_t>(bytes[index]);
    };
    const std::size_t size = 9 + (get_byte(0) << 16 | get_byte(1) << 8 | get_byte(2));
    require(size <= bytes.size(), "a frame has its whole payload");
    bytes.remove_prefix(size);
  }
}

}  // namespace

void fuzz(std::string_view input) {
  codec::Http2Codec codec;
  CodecDriver driver(codec);
  driver.on_request = start_response;
  driver.decode(codec::http2_preface);
  const std::size_t fragment_size = 1 + input.size() / (1 + input.size() % 16);
  for (unsigned pass = 1;
       !input.empty() && !driver.context.is_finished && !driver.context.close_reason; ++pass) {
    driver.decode(input.substr(0, fragment_size));
    input.remove_prefix(std::min(fragment_size, input.size()));
    codec.update_wait_states(driver.context);
    for (http::Stream& stream : driver.context.streams) {
      if (stream.request_body)
        stream.request_body->consume_bytes(stream.request_body->peek_bytes().size() / 2);
      if (pass % 5 == 0 && stream.wait.reason != http::WaitReason::none)
        codec.reset_stream(driver.context, stream, {});
    }
    if (pass == 7) codec.start_shutdown(driver.context);
    require_complete_frames(driver.encode());
    require(driver.context.streams.size() <= codec::Http2Codec::max_concurrent_streams,
            "open streams stay within the limit");
  }
}

}  // namespace prws::test
