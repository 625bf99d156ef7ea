#include "prws/codec/http1_parser.hpp"

#include <gmock/gmock.h>

#include <set>

#include "../../request_head_fixture.hpp"

namespace prws::codec {
namespace {

using namespace http;

class Http1Parser : public test::RequestHeadFixture {};

TEST_F(Http1Parser, AHeadIsIncompleteAtEverySplitAndThenComplete) {
  for (const std::string head : {"\r\nGET /a?b HTTP/1.1\r\nHost: h\r\nRange: x\r\n\r\n",
                                 "GET /a?b HTTP/1.9\nHost: h\r\nRange: x\n\n"}) {
    for (std::size_t size = 0; size < head.size(); ++size) {
      EXPECT_FALSE(parse(head.substr(0, size)).complete) << size;
    }
    const ParsedHead parsed = parse(head + "GET /next");
    EXPECT_EQ(parsed.status, Status::ok);
    EXPECT_EQ(parsed.size, head.size());
    EXPECT_EQ(request.target, "/a?b");
    EXPECT_EQ(request[HeaderId::range], "x");
    EXPECT_TRUE(request.keep_alive);
  }
}

TEST_F(Http1Parser, TheFirstErrorDecidesTheStatusForEveryPrefix) {
  const std::string long_target(max_target_size + 1, '/');
  for (const auto& [head, status] : std::initializer_list<std::pair<std::string, unsigned>>{
           {"GET  / HTTP/2.0\r\n\r\n", 400},
           {"GET / HTTP/2.0x\r\n\r\n", 400},
           {"GET / HTTP/2.0\r\n:\r\n\r\n", 505},
           {"G(T " + long_target + " HTTP/1.0\r\n\r\n", 400},
           {"GET " + long_target + "\1 HTTP/2.0\r\n\r\n", 414}}) {
    std::set<unsigned> statuses;
    for (std::size_t size = 0; size <= head.size(); ++size) {
      std::pmr::monotonic_buffer_resource arena;
      RequestHead parsed;
      const ParsedHead result = parse_head(std::string_view(head).substr(0, size), parsed, arena);
      if (result.complete) statuses.insert(to_code(result.status));
    }
    EXPECT_EQ(statuses, std::set{status}) << head.substr(0, 20);
  }
}

TEST_F(Http1Parser, LimitsAreExact) {
  const auto with_target = [&](std::size_t size) {
    return parse("GET /" + std::string(size - 1, 'a') + " HTTP/1.0\r\n\r\n").status;
  };
  EXPECT_EQ(with_target(max_target_size), Status::ok);
  EXPECT_EQ(with_target(max_target_size + 1), Status::uri_too_long);
  const auto with_head = [&](std::size_t size) {
    return parse("GET / HTTP/1.0\r\nX: " + std::string(size - 23, 'a') + "\r\n\r\n").status;
  };
  EXPECT_EQ(with_head(max_head_size), Status::ok);
  EXPECT_EQ(with_head(max_head_size + 1), Status::head_too_large);
}

TEST_F(Http1Parser, AHeadSentByteByByteIsParsedAFewTimesAndItsEndIsNotMissed) {
  const std::string head = "GET / HTTP/1.0\r\nX: " + std::string(30'000, 'a') + "\r\n\r\n";
  int parses = 0;
  for (std::size_t size = 2000; size < head.size(); ++size) {
    parses += should_parse_again(std::string_view(head).substr(0, size), size - 1) ? 1 : 0;
  }
  EXPECT_LT(parses, 32);
  EXPECT_TRUE(should_parse_again(head, head.size() - 1));
}

TEST_F(Http1Parser, AmbiguousFramingIsRejected) {
  for (const char* headers : {"Content-Length: 1\r\n", "Transfer-Encoding: Chunked\r\n"}) {
    EXPECT_EQ(parse_headers(headers), Status::ok);
    EXPECT_TRUE(request.has_body);
  }
  for (const char* headers :
       {"Transfer-Encoding: chunked, gzip\r\n", "Transfer-Encoding:\r\n", "Host: b\r\n",
        "Transfer-Encoding: gzip, chunked\r\n", "Transfer-Encoding: chunked identity\r\n",
        "Transfer-Encoding: chunked;a=b, identity\r\n", "Transfer-Encoding:\r\n chunked\r\n",
        "Content-Length:\r\n 5\r\n", "X: a\r\n b\r\n",
        "Transfer-Encoding: identity\r\nContent-Length: 0\r\n"}) {
    EXPECT_EQ(parse_headers(headers), Status::bad_request) << headers;
  }
}

}  // namespace
}  // namespace prws::codec
