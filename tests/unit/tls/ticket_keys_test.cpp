#include "prws/tls/ticket_keys.hpp"

#include <gmock/gmock.h>

namespace prws::test {
namespace {

TEST(TicketKeys, KeyEncryptsForOnePeriodAndDecryptsForTwo) {
  tls::TicketKeys keys(1h);
  const Instant start = Clock::now();
  const auto name = keys.get_encryption_key(start).value().name;
  EXPECT_EQ(keys.get_encryption_key(start + 59min).value().name, name);
  EXPECT_NE(keys.get_encryption_key(start + 1h).value().name, name);
  EXPECT_TRUE(keys.find_decryption_key(name.data(), start + 119min));
  EXPECT_FALSE(keys.find_decryption_key(name.data(), start + 2h));
}

}  // namespace
}  // namespace prws::test
