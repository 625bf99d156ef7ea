#include <gtest/gtest.h>

#include "prws/net/proxy_protocol.hpp"

namespace prws::net {
namespace {

using namespace std::string_literals;

TEST(ProxyHeaderSplit, AHeaderIsIncompleteAtEverySplitAndThenComplete) {
  for (const std::string& header : {"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"s,
                                    "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\2\1........"s}) {
    for (std::size_t size = 0; size < header.size(); ++size) {
      EXPECT_EQ(parse_proxy_header(header.substr(0, size)).state, ProxyHeader::State::incomplete)
          << size;
    }
    const ProxyHeader parsed = parse_proxy_header(header + "GET");
    EXPECT_EQ(parsed.size, header.size());
    EXPECT_EQ(parsed.client, IpAddress::parse("192.0.2.1"));
  }
  EXPECT_EQ(parse_proxy_header("PROXY " + std::string(200, 'x')).state,
            ProxyHeader::State::invalid);
  EXPECT_EQ(parse_proxy_header("\r\n\r\n\0\r\nQUIT\n\x21\x21\0\4...."s).state,
            ProxyHeader::State::invalid);
}

}  // namespace
}  // namespace prws::net
