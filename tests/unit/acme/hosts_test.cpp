#include "prws/acme/hosts.hpp"

#include <gmock/gmock.h>

namespace prws::acme {
namespace {

TEST(AcmeHosts, PublicNamesAreAccepted) {
  for (const char* host : {"example.com", "a-b.xn--p1ai", "1.2.3.example.org", "local.example.com"})
    EXPECT_EQ(diagnose_host(host, false), "") << host;
}

TEST(AcmeHosts, LocalNamesNeedAPrivateCa) {
  for (const char* host : {"localhost", "intranet", "nas.local", "a.home.arpa", "db.internal"}) {
    EXPECT_THAT(diagnose_host(host, false), testing::HasSubstr("local name")) << host;
    EXPECT_EQ(diagnose_host(host, true), "") << host;
  }
}

TEST(AcmeHosts, NoCaValidatesWildcardsAddressesOrInvalidNames) {
  EXPECT_THAT(diagnose_host("*.example.com", true), testing::HasSubstr("wildcard"));
  for (const char* host : {"192.0.2.1", "[2001:db8::1]"})
    EXPECT_THAT(diagnose_host(host, true), testing::HasSubstr("IP addresses")) << host;
  for (const std::string& host : std::vector<std::string>{"a_b.com", "-a.com", "a..com", "a.com.",
                                                          "..", std::string(64, 'a') + ".com"}) {
    EXPECT_THAT(diagnose_host(host, true), testing::HasSubstr("labels")) << host;
  }
}

}  // namespace
}  // namespace prws::acme
