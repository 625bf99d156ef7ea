#include <gmock/gmock.h>

#include "../../client_codec_driver.hpp"

namespace prws::test {
namespace {

using codec::DecodeStatus;
using CodecFactory = std::unique_ptr<codec::ClientCodec> (*)();

// Also checks that every part size gives the same result.
DecodedResponse decode_response(CodecFactory create_codec, const std::string& bytes,
                                const codec::ClientRequest& request = {"GET", "/", ""}) {
  DecodedResponse whole = decode_in_parts(*create_codec(), bytes, bytes.size(), request);
  for (std::size_t size = 1; size < std::min<std::size_t>(bytes.size(), 40); ++size)
    EXPECT_EQ(decode_in_parts(*create_codec(), bytes, size, request), whole)
        << size << ": " << bytes;
  return whole;
}

DecodedResponse decode_http(const std::string& bytes, std::string_view method = "GET") {
  return decode_response(codec::create_http1_client_codec, bytes, {method, "/", ""});
}

std::string build_record(char type, const std::string& content, char padding_size = 0) {
  return std::string{1,
                     type,
                     0,
                     1,
                     static_cast<char>(content.size() >> 8),
                     static_cast<char>(content.size()),
                     padding_size,
                     0} +
         content + std::string(static_cast<std::size_t>(padding_size), '\0');
}

std::string build_fastcgi_response(const std::string& output) {
  return build_record(6, output) + build_record(3, std::string(8, '\0'));
}

TEST(Http1ClientCodec, EncodesABodyOfUnknownLengthInChunks) {
  const auto codec = codec::create_http1_client_codec();
  std::string output;
  codec->encode_head(
      {.method = "PUT", .target = "/a%2Fb", .header_lines = "Host: h\r\n", .has_body = true},
      output);
  codec->encode_body("0123456789abcdef", output);
  codec->encode_end(output);
  EXPECT_EQ(output,
            "PUT /a%2Fb HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: "
            "chunked\r\n\r\n10\r\n0123456789abcdef\r\n0\r\n\r\n");
}

TEST(Http1ClientCodec, DecodesEachFramingAtEverySplit) {
  for (const char* bytes :
       {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
        "HTTP/1.1 200\nContent-Length: 5\n\nhello",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nT: "
        "1\r\n\r\n"}) {
    const DecodedResponse response = decode_http(bytes);
    EXPECT_EQ(response.body, "hello");
    EXPECT_TRUE(response.is_reusable) << bytes;
  }
}

TEST(Http1ClientCodec, DoesNotReuseAConnectionWithExtraOrOwedBytes) {
  for (const char* bytes : {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab",
                            "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\r\na",
                            "HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na",
                            "HTTP/1.1 204 No Content\r\nContent-Length: 1\r\n\r\n"}) {
    const DecodedResponse response = decode_http(bytes);
    EXPECT_EQ(response.status, DecodeStatus::complete) << bytes;
    EXPECT_FALSE(response.is_reusable) << bytes;
  }
}

TEST(Http1ClientCodec, ResponseToHeadHasALengthButNoBody) {
  const DecodedResponse response =
      decode_http("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", "HEAD");
  EXPECT_EQ(response.content_length, 5U);
  EXPECT_TRUE(response.is_reusable);
}

TEST(Http1ClientCodec, RejectsAmbiguousResponses) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  const std::string chunked = ok + "Transfer-Encoding: chunked\r\n\r\n";
  for (const std::string& bytes : std::vector<std::string>{
           "SSH-2.0", "HTTP/1.1 099 Low\r\n\r\n", "HTTP/1.1 101 X\r\nUpgrade: websocket\r\n\r\n",
           ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
           ok + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
           ok + "Transfer-Encoding: gzip, chunked\r\n\r\n", ok + "A: 1\r\n 2\r\n\r\n",
           ok + "A : 1\r\n\r\n", ok + "A: 1\r2\r\n\r\n", chunked + "1\na\n0\n\n",
           chunked + "1;a=\"\n\"\r\na\r\n0\r\n\r\n", chunked + "1\r\nab\r\n0\r\n\r\n"}) {
    EXPECT_EQ(decode_http(bytes).status, DecodeStatus::invalid) << bytes;
  }
}

TEST(FastCgiCodec, KeepsEachPairWithinOneRecord) {
  const std::string value(30'000, 'v');
  std::string output;
  codec::create_fastcgi_codec()->encode_head(
      {.method = "GET",
       .target = "/",
       .header_lines = "",
       .variables = {{"A", value}, {"B", value}, {"C", value}}},
      output);
  for (const char* name : {"A", "B", "C"}) EXPECT_THAT(output, testing::HasSubstr(name + value));
}

TEST(FastCgiCodec, DecodesInterleavedRecordsAtEverySplit) {
  const DecodedResponse response = decode_response(
      codec::create_fastcgi_codec, build_record(6, "Status: 404 Not Found\r\nA", 3) +
                                       build_record(7, "warning") + build_record(6, ": 1\n\nhel") +
                                       build_fastcgi_response("lo"));
  EXPECT_EQ(response.status, DecodeStatus::complete);
  EXPECT_EQ(response.heads, "404\r\nA: 1\r\n");
  EXPECT_EQ(response.body, "hello");
  EXPECT_EQ(response.error_output, "warning");
}

TEST(FastCgiCodec, LocationWithoutStatusIsARedirect) {
  EXPECT_EQ(
      decode_response(codec::create_fastcgi_codec, build_fastcgi_response("Location: /a\r\n\r\n"))
          .heads,
      "302\r\nLocation: /a\r\n");
}

TEST(FastCgiCodec, RejectsMalformedResponses) {
  for (const char* output : {"A: 1", "Status: 99\r\n\r\n", "no colon\r\n\r\n"}) {
    EXPECT_EQ(decode_response(codec::create_fastcgi_codec, build_fastcgi_response(output)).status,
              DecodeStatus::invalid)
        << output;
  }
}

}  // namespace
}  // namespace prws::test
