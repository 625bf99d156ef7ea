#include <gmock/gmock.h>

#include "prws/net/address.hpp"

namespace prws::test {
namespace {

TEST(Address, ParsingAndFormattingRoundTrip) {
  for (const char* text : {"127.0.0.1:80", "[::]:0", "[2001:db8::1]:65535"}) {
    EXPECT_EQ(net::Address::parse(text).value_or(net::Address()).to_string(), text);
  }
  for (const char* text : {"80", ":80", "::1:80", "[1.2.3.4]:80", "1.2.3.4:65536", "1.2.3:80"}) {
    EXPECT_FALSE(net::Address::parse(text)) << text;
  }
}

TEST(Network, ContainsOnlyAddressesWithItsPrefix) {
  const auto contains = [](const char* network, const char* ip) {
    return net::Network::parse(network)
        .value_or(net::Network())
        .contains(net::IpAddress::parse(ip).value_or(net::IpAddress()));
  };
  EXPECT_TRUE(contains("172.16.0.0/12", "172.31.255.255"));
  EXPECT_FALSE(contains("172.16.0.0/12", "172.32.0.0"));
  EXPECT_TRUE(contains("10.0.0.1", "::ffff:10.0.0.1"));
  EXPECT_FALSE(contains("0.0.0.0/0", "::1"));
  EXPECT_TRUE(contains("fc00::/7", "fdff::1"));
  EXPECT_FALSE(net::Network::parse("10.0.0.0/33"));
}

}  // namespace
}  // namespace prws::test
