#include "prws/net/proxy_protocol.hpp"

#include <gtest/gtest.h>

namespace prws::net {
namespace {

using namespace std::string_literals;

std::string build_v2_header(const std::string& tlvs, char command = '\x21') {
  return "\r\n\r\n\0\r\nQUIT\n"s + command + "\x11\0"s + static_cast<char>(12 + tlvs.size()) +
         "\xc0\0\2\1\xc0\0\2\2\0\1\0\2"s + tlvs;
}

TEST(ProxyProtocol, IsTlsFollowsTheClientFlagOfTheSslTlv) {
  const std::string padding = "\x04\0\1x"s;
  EXPECT_TRUE(parse_proxy_header(build_v2_header(padding + "\x20\0\5\x07\0\0\0\0"s)).is_tls);
  EXPECT_FALSE(parse_proxy_header(build_v2_header("\x20\0\5\x06\0\0\0\0"s)).is_tls);
  EXPECT_FALSE(parse_proxy_header(build_v2_header(padding)).is_tls);
}

TEST(ProxyProtocol, LocalCommandIgnoresAddressesAndTlvs) {
  const ProxyHeader header = parse_proxy_header(build_v2_header("\x20\0\5\1\0\0\0\0"s, '\x20'));
  EXPECT_EQ(header.state, ProxyHeader::State::complete);
  EXPECT_FALSE(header.client || header.is_tls);
}

}  // namespace
}  // namespace prws::net
