#include <gmock/gmock.h>

#include <random>

#include "../../request_head_fixture.hpp"
#include "prws/http/codings.hpp"
#include "prws/http/conditions.hpp"
#include "prws/http/date.hpp"
#include "prws/http/forwarded.hpp"
#include "prws/http/media_types.hpp"
#include "prws/http/ranges.hpp"
#include "prws/http/target.hpp"

namespace prws::http {
namespace {

class Http : public test::RequestHeadFixture {};

TEST_F(Http, PathsHaveOneCanonicalForm) {
  const std::pair<const char*, const char*> cases[] = {
      {"/", "/"},         {"//a//b/", "/a/b/"}, {"/a/./b/..", "/a/"}, {"/a%2Fb", "/a/b"},
      {"/%2e/%41", "/A"}, {"/%2541", "/%41"},   {"/a/..", "/"},       {"/...", "/..."}};
  for (const auto& [raw, normal] : cases) EXPECT_EQ(normalize_path(raw, scratch), normal);
  for (const char* raw : {"/..", "/a/%2e%2e/..", "/%", "/%4", "/%-1", "/%00", "a", ""}) {
    EXPECT_EQ(normalize_path(raw, scratch), std::nullopt) << raw;
  }
}

TEST_F(Http, NormalizedPathsHaveNoDotSegmentAndSurviveEncoding) {
  const std::array segments{"/", ".", "..", "%2e", "%2f", "a", "%25", "%ff", "\\", "%3f"};
  std::minstd_rand random(1);
  for (int i = 0; i < 20'000; ++i) {
    std::string raw = "/";
    while (random() % 9 != 0) raw += segments[random() % segments.size()];
    const std::string path(normalize_path(raw, scratch).value_or("/"));
    for (const char* forbidden : {"/../", "/./"}) {
      ASSERT_EQ((path + "/").find(forbidden), std::string::npos) << raw;
    }
    ASSERT_EQ(path.find("//"), std::string::npos) << raw;
    ASSERT_EQ(normalize_path(encode_path(path), scratch), path) << raw;
  }
}

TEST_F(Http, PreconditionsFollowTheOrderOfRfc9110) {
  const Validators validators{"\"v\"", std::string(DateText(1'000'000'000).view()), 1'000'000'000};
  const std::pair<std::string, Status> cases[] = {
      {"If-None-Match: \"a,b\", W/\"v\"\r\n", Status::not_modified},
      {"If-None-Match: \"vv\"\r\nIf-Modified-Since: Sun, 09 Sep 2001 01:46:40 GMT\r\n", Status::ok},
      {"If-Match: W/\"v\"\r\n", Status::precondition_failed},
      {"If-Match: \"x\"\r\nIf-None-Match: \"v\"\r\n", Status::precondition_failed},
      {"If-Modified-Since: Sunday, 09-Sep-01 01:46:40 GMT\r\n", Status::not_modified},
      {"If-Modified-Since: Sat, 31 Feb 2030 00:00:00 GMT\r\n", Status::ok},
      {"If-Unmodified-Since: Sun Sep  9 01:46:39 2001\r\n", Status::precondition_failed}};
  for (const auto& [headers, status] : cases) {
    parse_headers(headers);
    EXPECT_EQ(check_preconditions(request, validators), status) << headers;
  }
  parse_headers("Range: bytes=0-\r\nIf-Range: " + validators.last_modified + "\r\n");
  EXPECT_TRUE(should_apply_range(request, validators, validators.modified + 1));
  EXPECT_FALSE(should_apply_range(request, validators, validators.modified));
}

TEST(Ranges, CoverExactlyTheRequestedBytesAndNoneTwice) {
  std::minstd_rand random(1);
  for (int i = 0; i < 5000; ++i) {
    std::vector<int> requested(100);
    std::string header = "bytes=";
    for (auto count = 1 + random() % 6; count > 0; --count) {
      const std::size_t first = random() % 120;
      const std::size_t last = first + random() % 20;
      header += std::to_string(first) + "-" + std::to_string(last) + ", ";
      for (std::size_t offset = first; offset <= last && offset < requested.size(); ++offset)
        requested[offset] = 1;
    }
    std::vector<int> selected(requested.size());
    for (const Range& range : select_ranges(header, requested.size()).value_or(Ranges())) {
      for (std::uint64_t offset = range.first; offset < range.end(); ++offset)
        ++selected.at(offset);
    }
    ASSERT_EQ(selected, requested) << header;
  }
}

TEST(Ranges, KeepTheirOrderAndAreIgnoredIfMalformed) {
  EXPECT_EQ(select_ranges("bytes=-1,0-0", 5ULL << 30), (Ranges{{(5ULL << 30) - 1, 1}, {0, 1}}));
  for (const char* header :
       {"bytes=", "bytes=-", "bytes=2-1", "bytes=0-1,x", "bytes=+1-2", "lines=0-1"}) {
    EXPECT_FALSE(select_ranges(header, 10)) << header;
  }
}

TEST(Codings, AreRankedByWeightAndThenBySize) {
  using enum Coding;
  EXPECT_EQ(parse_accept_encoding("gzip, deflate, br, zstd"), (CodingPreference{br, zstd, gzip}));
  EXPECT_EQ(parse_accept_encoding("br;q=0.5, X-GZIP ; Q=0.501"), (CodingPreference{gzip, br}));
  EXPECT_EQ(parse_accept_encoding("*, br;q=0"), (CodingPreference{zstd, gzip}));
  EXPECT_EQ(parse_accept_encoding("gzip;q=0.5, identity"), CodingPreference{});
  EXPECT_EQ(parse_accept_encoding("gzip;q=high"), CodingPreference{});
}

TEST(MediaTypes, ComeFromTheLastExtensionOfTheLastSegment) {
  EXPECT_EQ(add_utf8_charset(find_media_type(get_extension("/a.b/c.min.JS"))),
            "text/javascript; charset=utf-8");
  EXPECT_EQ(find_media_type(get_extension("/a.css/b")), "application/octet-stream");
  EXPECT_TRUE(is_compressible("image/svg+xml"));
  EXPECT_FALSE(is_compressible("font/woff2"));
}

TEST(Forwarded, AnInvalidForwardedAddressDoesNotBecomeTheProxyAddress) {
  const std::vector trusted{net::Network::parse("10.0.0.0/8").value_or(net::Network())};
  EXPECT_EQ(find_forwarded_client(trusted[0].base, "1.1.1.1, 192.0.2.1:443", trusted).to_string(),
            "192.0.2.1");
  EXPECT_EQ(find_forwarded_client(trusted[0].base, "10.0.0.2, unknown", trusted).to_string(), "::");
}

}  // namespace
}  // namespace prws::http
