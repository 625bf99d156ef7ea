#pragma once

#include <gmock/gmock.h>

#include "prws/codec/http1_parser.hpp"

namespace prws::test {

// Parses an HTTP/1 head into `request`, and owns the text that `request` refers to.
class RequestHeadFixture : public testing::Test {
 protected:
  codec::ParsedHead parse(std::string text) {
    input = std::move(text);
    request = {};
    return codec::parse_head(input, request, scratch);
  }
  http::Status parse_headers(const std::string& headers) {
    return parse("GET / HTTP/1.1\r\nHost: a\r\n" + headers + "\r\n").status;
  }

  std::string input;
  http::RequestHead request;
  std::pmr::monotonic_buffer_resource scratch;
};

}  // namespace prws::test
