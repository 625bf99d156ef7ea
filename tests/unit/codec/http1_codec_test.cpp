#include <gmock/gmock.h>

#include "../../codec_driver.hpp"
#include "prws/http/header_lines.hpp"

namespace prws::test {
namespace {

constexpr std::string_view date_line = "Date: Sun, 09 Sep 2001 01:46:40 GMT\r\n";

class Http1Codec : public testing::Test {
 protected:
  http::Stream& get_stream() { return driver.context.streams.front(); }

  void reject_every_request() {
    driver.on_request = [](http::Stream& stream) {
      stream.discard_request_body();
      CodecDriver::set_response(stream, 405, "");
    };
  }

  std::string encode_without_date() {
    std::string bytes = driver.encode();
    for (std::size_t offset = 0; (offset = bytes.find(date_line)) != bytes.npos;)
      bytes.erase(offset, date_line.size());
    return bytes;
  }

  CodecDriver driver{codec::get_default_codec()};
};

TEST_F(Http1Codec, AnyMethodHeaderAndStatusIsRepresented) {
  driver.decode(
      "PROPFIND /a HTTP/1.1\r\nHost: h\r\nDepth:  1 \r\nIf-Match: a\r\nif-match: b\r\n\r\n");
  driver.decode("");  // the stream now outlives the input buffer
  driver.context.input.append(std::string(200, '#'));
  std::vector<std::string> headers;
  http::for_each_header(get_stream().request.header_lines, [&](auto name, auto value) {
    headers.push_back(std::string(name) + "=" + std::string(value));
  });
  EXPECT_THAT(headers, testing::ElementsAre("Host=h", "Depth=1", "If-Match=a", "if-match=b"));
  EXPECT_EQ(get_stream().request.method_name, "PROPFIND");
  EXPECT_EQ(get_stream().request[http::HeaderId::if_match], "a, b");

  get_stream().response.add_headers("Set-Cookie: a\r\nSet-Cookie: b\r\n");
  CodecDriver::set_response(get_stream(), 299, "xml");
  EXPECT_EQ(driver.encode(), "HTTP/1.1 299 \r\n" + std::string(date_line) +
                                 "Set-Cookie: a\r\nSet-Cookie: b\r\nContent-Length: 3\r\n\r\nxml");
}

TEST_F(Http1Codec, PipelinedResponsesKeepTheOrderOfTheirRequests) {
  driver.decode("GET /1 HTTP/1.1\r\nHost: h\r\n\r\nGET /2 HTTP/1.1\r\nHost: h\r\n\r\n");
  CodecDriver::set_response(driver.context.streams.back(), 200, "two");
  EXPECT_EQ(driver.encode(), "");
  CodecDriver::set_response(get_stream(), 200, "one");
  EXPECT_THAT(driver.encode(), testing::ContainsRegex("oneHTTP.*two$"));
}

TEST_F(Http1Codec, ARequestAfterAnUnsafeOneWaitsForItsResponse) {
  driver.decode("DELETE /1 HTTP/1.1\r\nHost: h\r\n\r\nGET /2 HTTP/1.1\r\nHost: h\r\n\r\n");
  EXPECT_EQ(driver.context.streams.size(), 1);
  CodecDriver::set_response(get_stream(), 200, "");
  driver.encode();
  driver.decode("");
  EXPECT_EQ(get_stream().request.target, "/2");
}

TEST_F(Http1Codec, AChunkedBodyIsDecodedAtEverySplit) {
  const std::string input =
      "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
      "3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nX-Sum: 1\r\n\r\n";
  for (std::size_t size = 1; size <= input.size(); ++size) {
    CodecDriver split_driver(codec::get_default_codec());
    for (std::size_t offset = 0; offset < input.size(); offset += size)
      split_driver.decode(std::string_view(input).substr(offset, size));
    const http::BodyBuffer& body = *split_driver.context.streams.front().request_body;
    ASSERT_EQ(body.peek_bytes(), "abc0123456789") << size;
    ASSERT_EQ(body.get_state(), http::BodyBuffer::State::complete) << size;
  }
}

TEST_F(Http1Codec, AFullBodyBufferStopsTheInputUntilTheHandlerConsumesIt) {
  const std::string body(300'000, 'x');
  for (const std::string& framed :
       {"Content-Length: 300000\r\n\r\n" + body,
        "Transfer-Encoding: chunked\r\n\r\n493e0\r\n" + body + "\r\n0\r\n\r\n"}) {
    const std::string input = "PUT / HTTP/1.1\r\nHost: h\r\n" + framed;
    std::string_view remaining = input;
    for (int pass = 0; pass < 20; ++pass) remaining = driver.decode(remaining);
    http::BodyBuffer& buffer = *get_stream().request_body;
    EXPECT_EQ(buffer.peek_bytes().size(), http::BodyBuffer::initial_capacity);
    EXPECT_FALSE(driver.codec.wants_input(driver.context));

    std::string received;
    for (; !buffer.peek_bytes().empty(); remaining = driver.decode(remaining)) {
      received += buffer.peek_bytes();
      buffer.consume_bytes(buffer.peek_bytes().size());
    }
    EXPECT_EQ(received, body);
    CodecDriver::set_response(get_stream(), 200, "");
    driver.encode();
    EXPECT_TRUE(driver.context.streams.empty());
  }
}

TEST_F(Http1Codec, AnEarlyResponseKeepsTheConnectionAndTheBodyIsNeverARequest) {
  reject_every_request();
  driver.decode("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 18\r\n\r\n");
  EXPECT_EQ(encode_without_date(), "HTTP/1.1 405 Method Not Allowed\r\nContent-Length: 0\r\n\r\n");
  driver.decode("GET / HTTP/1.0\r\n\r\n");
  EXPECT_EQ(driver.encode(), "");
  EXPECT_EQ(driver.codec.update_wait_states(driver.context), http::WaitReason::idle);
}

TEST_F(Http1Codec, AnInvalidChunkEndsTheConnection) {
  reject_every_request();
  driver.decode(
      "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\nx\r\n0\r\n\r\nGET / "
      "HTTP/1.0\r\n\r\n");
  EXPECT_THAT(driver.encode(), testing::EndsWith("Connection: close\r\n\r\n"));
  EXPECT_TRUE(driver.context.is_finished);
  EXPECT_EQ(driver.context.closed_streams.size(), 1);
}

TEST_F(Http1Codec, ContinueIsSentOnlyIfTheHandlerReadsTheBody) {
  constexpr std::string_view head =
      "PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n";
  driver.decode(head);
  EXPECT_EQ(driver.encode(), "");
  get_stream().state = http::Stream::State::forwarding;
  EXPECT_EQ(driver.encode(), "HTTP/1.1 100 Continue\r\n\r\n");
  driver.decode("x");
  CodecDriver::set_response(get_stream(), 200, "");
  driver.encode();

  reject_every_request();
  driver.decode(head);
  EXPECT_THAT(driver.encode(), testing::MatchesRegex("HTTP/1.1 405.*Connection: close\r\n\r\n"));
}

TEST_F(Http1Codec, ABodyOfUnknownLengthIsChunkedOrEndsTheConnection) {
  for (const auto& [version, expected] :
       {std::pair("1.1", "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n"),
        std::pair("1.0", "Connection: close\r\n\r\nonetwo")}) {
    driver.decode(std::string("GET / HTTP/") + version +
                  "\r\nHost: h\r\nConnection: keep-alive\r\n\r\n");
    ScriptedProducer& producer = CodecDriver::set_streamed_response(get_stream());
    producer.bytes = "one";
    std::string output = encode_without_date();
    driver.codec.update_wait_states(driver.context);
    EXPECT_EQ(get_stream().wait.reason, http::WaitReason::response_body);
    producer.bytes = "two";
    producer.has_ended = true;
    output += driver.encode();
    EXPECT_EQ(output, std::string("HTTP/1.1 200 OK\r\n") + expected);
  }
}

TEST_F(Http1Codec, AFailedBodyGetsNoLastChunk) {
  driver.decode("GET / HTTP/1.1\r\nHost: h\r\n\r\n");
  ScriptedProducer& producer = CodecDriver::set_streamed_response(get_stream());
  producer.bytes = "one";
  producer.has_failed = true;
  EXPECT_THAT(driver.encode(), testing::EndsWith("3\r\none\r\n"));
  EXPECT_TRUE(driver.context.close_reason);
}

}  // namespace
}  // namespace prws::test
