#include "prws/http/freshness.hpp"

#include <gmock/gmock.h>

#include "prws/http/date.hpp"

namespace prws::http {
namespace {

constexpr std::time_t response_date = 1'800'000'000;
constexpr Instant response_instant(1000s);

std::string format_date_line(std::string_view name, std::time_t offset) {
  return std::string(name)
      .append(": ")
      .append(DateText(response_date + offset).view())
      .append("\r\n");
}

Cacheability evaluate_lines(std::string_view lines, const RequestTraits& request = {},
                            Status status = Status::ok) {
  std::vector<Header> headers;
  split_header_lines(lines, headers);
  return evaluate_cacheability(status, headers, request,
                               {response_instant - 2s, response_instant, response_date});
}

CacheDirectives parse_directives(std::string_view list) {
  CacheDirectives directives;
  directives.add_directives(list);
  return directives;
}

std::string format_variant(std::string_view vary, std::string_view lines) {
  std::string text;
  append_variant(text, vary, lines);
  return text;
}

TEST(FreshnessRules, TheLifetimeComesFromTheMostSpecificHeader) {
  const std::pair<std::string, Duration> cases[] = {
      {"Cache-Control: max-age=5, S-MAXAGE=\"7\"\r\n", 7s},
      {"Cache-Control: a=\"b\\\", max-age=9\", max-age=5\r\nCache-Control: max-age=6\r\n", 5s},
      {"Cache-Control: max-age=99999999999999999999999\r\n", max_delta_seconds},
      {"Cache-Control: max-age=-5\r\n", 0s},
      {format_date_line("Date", -10) + format_date_line("Expires", 20), 30s},
      {format_date_line("Last-Modified", -1000) + "Expires: 0\r\n", 0s},
      {format_date_line("Last-Modified", -1000), 100s},
      {format_date_line("Last-Modified", -100'000'000), 24h},
      {"Cache-Control: max-age=5\r\nAge: 1, 1\r\n", 0s}};
  for (const auto& [lines, expected] : cases)
    EXPECT_EQ(evaluate_lines(lines).freshness.lifetime, expected) << lines;
}

TEST(FreshnessRules, ARefusalNamesItsHeader) {
  const std::pair<const char*, const char*> cases[] = {
      {"Cache-Control: public, max-age=5; private=\"a\"\r\n", "private"},
      {"Cache-Control: max-age=5, no-store, must-understand\r\n", "no-store"},
      {"Cache-Control: public, max-age=5\r\nSet-Cookie: a=b\r\n", "Set-Cookie"},
      {"Cache-Control: max-age=5\r\nVary: a\r\nVary: , *\r\n", "Vary: *"},
      {"Cache-Control: max-age=5\r\nVary: x-forwarded-FOR\r\n", "X-Forwarded-For"},
      {"Cache-Control: no-cache\r\n", "no-cache"},
      {"ETag: \"a\"\r\n", "no lifetime"}};
  for (const auto& [lines, expected] : cases)
    EXPECT_THAT(std::string(evaluate_lines(lines).refusal), testing::HasSubstr(expected));
  EXPECT_FALSE(evaluate_lines("Cache-Control: max-age=5\r\n", {true}).is_storable());
  EXPECT_TRUE(evaluate_lines("Cache-Control: s-maxage=5\r\n", {true}).is_storable());
  EXPECT_FALSE(
      evaluate_lines(format_date_line("Last-Modified", -1000), {false, false}).is_storable());
}

TEST(FreshnessRules, TheAgeIncludesTheUpstreamsDelayExceptForAWaiter) {
  const Freshness freshness = evaluate_lines("Cache-Control: max-age=4\r\nAge: 3\r\n").freshness;
  EXPECT_EQ(freshness.get_age(response_instant + 1s), 6s);
  EXPECT_FALSE(freshness.is_usable({}, response_instant));
  EXPECT_TRUE(freshness.is_usable_by_waiter({}, response_instant - 1s));
  EXPECT_FALSE(freshness.is_usable_by_waiter({}, response_instant + 1s));
}

TEST(FreshnessRules, MustRevalidateOverridesEveryPermissionToBeStale) {
  const std::string lines = "Cache-Control: max-age=4, stale-while-revalidate=9, stale-if-error=9";
  const Instant now = response_instant + 5s;
  for (const bool must_revalidate : {false, true}) {
    const Freshness freshness =
        evaluate_lines(lines + (must_revalidate ? ", must-revalidate\r\n" : "\r\n")).freshness;
    const std::array results{freshness.is_usable(parse_directives("max-stale"), now),
                             freshness.is_usable_while_revalidating({}, now),
                             freshness.is_usable_after_error({}, now)};
    EXPECT_THAT(results, testing::Each(!must_revalidate));
  }
}

TEST(FreshnessRules, OnlyEquivalentRequestsHaveTheSameVariant) {
  const std::tuple<const char*, const char*, const char*, bool> cases[] = {
      {"a,", "A: 1\r\nA: 2\r\n", "a: 1, 2\r\n", true},
      {"a,", "A: \r\n", "", false},
      {"a,b,", "A: 1\r\n", "B: 1\r\n", false},
      {"cookie,", "Cookie: a=1\r\nCookie: b=2\r\n", "Cookie: a=1; b=2\r\n", true},
      {"accept-language,", "Accept-Language: DE , en; q=1\r\n", "Accept-Language: de,en;q=1\r\n",
       true},
      {"accept-language,", "Accept-Language: d e\r\n", "Accept-Language: de\r\n", false},
      {"forwarded,", "Forwarded: for=a;host=c\r\n", "Forwarded: for=b;host=c\r\n", true},
      {"forwarded,", "Forwarded: for=a;host=c\r\n", "Forwarded: for=a;host=d\r\n", false}};
  for (const auto& [vary, left, right, is_same] : cases)
    EXPECT_EQ(format_variant(vary, left) == format_variant(vary, right), is_same) << left;
}

}  // namespace
}  // namespace prws::http
