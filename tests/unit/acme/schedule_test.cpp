#include "prws/acme/schedule.hpp"

#include <gmock/gmock.h>

#include <set>

#include "prws/acme/encoding.hpp"

namespace prws::acme {
namespace {

constexpr std::time_t day = 24 * 3600;

TEST(AcmeSchedule, WithoutAWindowAThirdOfTheLifetimeIsLeft) {
  EXPECT_EQ(select_renewal_time({0, 90 * day}, std::nullopt, "a"), 60 * day);
  EXPECT_EQ(select_renewal_time({day, 7 * day}, std::nullopt, "a"), 5 * day);
}

TEST(AcmeSchedule, SerialNumberSelectsATimeInTheWindow) {
  const auto select_time = [](int serial_number) {
    return select_renewal_time({0, 90 * day}, TimeRange{70 * day, 72 * day},
                               std::to_string(serial_number));
  };
  std::set<std::time_t> times;
  for (int serial_number = 0; serial_number < 100; ++serial_number)
    times.insert(select_time(serial_number));
  EXPECT_GT(times.size(), 95U);
  EXPECT_GE(*times.begin(), 70 * day);
  EXPECT_LT(*times.rbegin(), 72 * day);
  EXPECT_TRUE(times.contains(select_time(7)));
}

TEST(AcmeSchedule, LateWindowLeavesATenthOfTheLifetime) {
  EXPECT_EQ(select_renewal_time({0, 90 * day}, TimeRange{89 * day, 400 * day}, "a"), 81 * day);
}

TEST(AcmeSchedule, WindowMustHaveAStartBeforeItsEnd) {
  EXPECT_EQ(
      parse_renewal_window(
          R"({"suggestedWindow":{"start":"1970-01-02T00:00:00Z","end":"1970-01-03T00:00:00Z"}})"),
      (TimeRange{day, 2 * day}));
  for (const char* body :
       {"", "[]", "{}", R"({"suggestedWindow":3})", R"({"suggestedWindow":{"start":1,"end":2}})",
        R"({"suggestedWindow":{"start":"1970-01-02T00:00:00Z","end":"1970-01-02T00:00:00Z"}})"}) {
    EXPECT_FALSE(parse_renewal_window(body)) << body;
  }
}

TEST(AcmeSchedule, TimestampMayHaveAFractionAndAnOffset) {
  for (const char* text : {"1970-01-02T00:00:00Z", "1970-01-02t00:00:00.999z",
                           "1970-01-02T05:30:00+05:30", "1970-01-01T23:00:00.5-01:00"}) {
    EXPECT_EQ(parse_timestamp(text), day) << text;
  }
  for (const char* text : {"", "1970-01-02", "1970-01-02T00:00:00", "1970-01-02T00:00:00Zx"})
    EXPECT_FALSE(parse_timestamp(text)) << text;
}

TEST(AcmeSchedule, BackoffDoublesFromOneMinuteToSixHours) {
  EXPECT_EQ(compute_backoff_seconds(0), 0);
  EXPECT_EQ(compute_backoff_seconds(1), 60);
  EXPECT_EQ(compute_backoff_seconds(2), 120);
  EXPECT_EQ(compute_backoff_seconds(9), 256 * 60);
  EXPECT_EQ(compute_backoff_seconds(10), 6 * 3600);
  EXPECT_EQ(compute_backoff_seconds(~0U), 6 * 3600);
}

TEST(AcmeSchedule, RetryAfterIsSecondsOrADateWithinADay) {
  EXPECT_EQ(parse_retry_after("120", day), day + 120);
  EXPECT_EQ(parse_retry_after("Fri, 02 Jan 1970 01:00:00 GMT", day), day + 3600);
  EXPECT_EQ(parse_retry_after("Thu, 01 Jan 1970 01:00:00 GMT", day), day);
  EXPECT_EQ(parse_retry_after("4000000000", day), 2 * day);
  for (const char* value : {"", "-1", "soon"}) EXPECT_EQ(parse_retry_after(value, day), 0);
}

}  // namespace
}  // namespace prws::acme
