#include "prws/codec/http2_codec.hpp"

#include <gmock/gmock.h>

#include <map>

#include "../../codec_driver.hpp"

namespace prws::test {
namespace {

using HeaderList = std::vector<std::pair<std::string, std::string>>;

std::string encode_u32(std::uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::uint32_t decode_big_endian(std::string_view bytes) {
  std::uint32_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<std::uint8_t>(byte);
  return value;
}

std::string build_frame(std::uint8_t type, std::uint8_t flags, std::uint32_t stream_id,
                        const std::string& payload = "") {
  return encode_u32(payload.size()).substr(1) + static_cast<char>(type) + static_cast<char>(flags) +
         encode_u32(stream_id) + payload;
}

// With HPACK literals that are not indexed, and shorter than 127 bytes.
std::string build_headers(std::uint32_t stream_id, const std::string& method, bool ends_stream,
                          const HeaderList& extra = {}) {
  HeaderList headers{{":method", method}, {":scheme", "http"}, {":authority", "h"}, {":path", "/"}};
  headers.insert(headers.end(), extra.begin(), extra.end());
  std::string block;
  for (const auto& [name, value] : headers) {
    block.append(1, '\0')
        .append(1, static_cast<char>(name.size()))
        .append(name)
        .append(1, static_cast<char>(value.size()))
        .append(value);
  }
  return build_frame(NGHTTP2_HEADERS,
                     NGHTTP2_FLAG_END_HEADERS | (ends_stream ? NGHTTP2_FLAG_END_STREAM : 0),
                     stream_id, block);
}

std::string build_preface(std::uint16_t setting, std::uint32_t value) {
  return std::string(codec::http2_preface) +
         build_frame(NGHTTP2_SETTINGS, 0, 0, encode_u32(setting).substr(2) + encode_u32(value));
}

struct Frame {
  std::uint8_t type;
  std::uint8_t flags;
  std::uint32_t stream_id;
  std::string payload;
};

class Http2Codec : public testing::Test {
 protected:
  http::Stream& get_stream() { return driver.context.streams.back(); }

  void send_frames(std::string_view bytes) {
    while (!bytes.empty()) bytes = driver.decode(bytes);
  }

  std::vector<Frame> receive_frames(std::uint8_t type) {
    std::vector<Frame> frames;
    const std::string output = driver.encode();
    for (std::string_view bytes = output; !bytes.empty();) {
      const std::uint32_t size = decode_big_endian(bytes.substr(0, 3));
      if (bytes[3] == static_cast<char>(type)) {
        frames.push_back({type, static_cast<std::uint8_t>(bytes[4]),
                          decode_big_endian(bytes.substr(5, 4)),
                          std::string(bytes.substr(9, size))});
      }
      bytes.remove_prefix(9 + size);
    }
    return frames;
  }

  // The sum of the increments for each stream id.
  std::map<std::uint32_t, std::uint32_t> receive_window_updates() {
    std::map<std::uint32_t, std::uint32_t> increments;
    for (const Frame& frame : receive_frames(NGHTTP2_WINDOW_UPDATE))
      increments[frame.stream_id] += decode_big_endian(frame.payload);
    return increments;
  }

  const std::string default_preface = build_preface(NGHTTP2_SETTINGS_ENABLE_PUSH, 0);
  codec::Http2Codec codec;
  CodecDriver driver{codec};
};

TEST_F(Http2Codec, ARequestIsDecodedOneByteAtATime) {
  const std::string input = default_preface +
                            build_headers(1, "PROPFIND", false, {{"depth", "1"}, {"range", "a"}}) +
                            build_frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, "body");
  for (const char& byte : input) driver.decode({&byte, 1});
  const http::RequestHead& request = get_stream().request;
  EXPECT_EQ(request.method_name, "PROPFIND");
  EXPECT_EQ(request.header_lines, "depth: 1\r\nrange: a\r\n");
  EXPECT_EQ(request[http::HeaderId::host], "h");
  EXPECT_EQ(request[http::HeaderId::range], "a");
  EXPECT_EQ(get_stream().request_body->peek_bytes(), "body");
  EXPECT_FALSE(get_stream().is_receiving_body());
}

TEST_F(Http2Codec, TheStreamWindowOpensOnlyAsTheHandlerConsumesTheBody) {
  send_frames(default_preface + build_headers(1, "PUT", false));
  for (int i = 0; i < 3; ++i) send_frames(build_frame(NGHTTP2_DATA, 0, 1, std::string(16384, 'x')));
  EXPECT_THAT(receive_window_updates(), testing::ElementsAre(testing::Key(0)));
  get_stream().request_body->consume_bytes(40'000);
  EXPECT_THAT(receive_window_updates(), testing::ElementsAre(testing::Pair(1, 40'000)));
}

TEST_F(Http2Codec, ABodyOfUnknownLengthEndsWithEndStream) {
  send_frames(default_preface + build_headers(1, "GET", true));
  ScriptedProducer& producer = CodecDriver::set_streamed_response(get_stream());
  producer.bytes = "one";
  EXPECT_THAT(receive_frames(NGHTTP2_DATA),
              testing::ElementsAre(testing::FieldsAre(NGHTTP2_DATA, 0, 1, "one")));
  producer.has_ended = true;
  EXPECT_THAT(receive_frames(NGHTTP2_DATA), testing::ElementsAre(testing::FieldsAre(
                                                NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, "")));
  EXPECT_TRUE(driver.context.streams.empty());
}

TEST_F(Http2Codec, AFailedBodyResetsOnlyItsStream) {
  send_frames(default_preface + build_headers(1, "GET", true));
  CodecDriver::set_streamed_response(get_stream()).has_failed = true;
  EXPECT_EQ(receive_frames(NGHTTP2_RST_STREAM).size(), 1);
  EXPECT_FALSE(driver.context.is_finished);
}

TEST_F(Http2Codec, ResponsesAreInterleavedWithoutRfc7540Priorities) {
  const std::string large_body(60'000, 'x');
  driver.on_request = [&](http::Stream& stream) {
    CodecDriver::set_response(stream, 200, stream.id == 1 ? std::string_view(large_body) : "small");
  };
  send_frames(build_preface(NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1) +
              build_headers(1, "GET", true) + build_headers(3, "GET", true));
  const std::vector<Frame> frames = receive_frames(NGHTTP2_DATA);
  ASSERT_EQ(frames.size(), 5);
  EXPECT_TRUE(frames[0].stream_id == 3 || frames[1].stream_id == 3);
}

TEST_F(Http2Codec, EachStreamHasItsOwnWait) {
  send_frames(build_preface(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 0) +
              build_headers(1, "GET", true));
  CodecDriver::set_response(get_stream(), 200, "blocked");
  send_frames(build_headers(3, "GET", true) + build_headers(5, "PUT", false));
  driver.context.streams.back().discard_request_body();
  CodecDriver::set_response(driver.context.streams.back(), 405, "");
  driver.encode();
  codec.update_wait_states(driver.context);
  std::vector<http::WaitReason> reasons;
  for (const http::Stream& stream : driver.context.streams) reasons.push_back(stream.wait.reason);
  EXPECT_THAT(reasons,
              testing::ElementsAre(http::WaitReason::flow_control, http::WaitReason::handler,
                                   http::WaitReason::request_body));
}

TEST_F(Http2Codec, StreamsBeyondTheMemoryLimitAreRefusedExceptTheFirst) {
  driver.budget.set_limit(1);
  send_frames(default_preface + build_headers(1, "GET", true) + build_headers(3, "GET", true));
  EXPECT_THAT(receive_frames(NGHTTP2_RST_STREAM),
              testing::ElementsAre(testing::FieldsAre(NGHTTP2_RST_STREAM, 0, 3,
                                                      encode_u32(NGHTTP2_REFUSED_STREAM))));
  EXPECT_EQ(driver.context.streams.size(), 1);
}

}  // namespace
}  // namespace prws::test
