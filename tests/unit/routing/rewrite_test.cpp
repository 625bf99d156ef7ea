#include "prws/routing/rewrite.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace prws::routing {
namespace {

// "STATUS TARGET", or empty if no rule matches.
std::string describe_rewrite(const RewriteSet& rewrites, std::string_view path,
                             std::string_view query = "") {
  std::pmr::monotonic_buffer_resource scratch;
  const std::optional<Rewrite> rewrite = rewrites.find_rewrite(path, query, scratch);
  return rewrite ? fmt::format("{} {}", http::to_code(rewrite->status), rewrite->target) : "";
}

TEST(Rewrites, ACaptureStaysText) {
  const RewriteSet rewrites(
      {compile_rewrite_rule("^/go$ ?to=(.*)", http::Status::found, "/$1?a=$1"),
       compile_rewrite_rule("^/a(.*)", http::Status::ok, "/files/$1")});
  EXPECT_EQ(describe_rewrite(rewrites, "/go", "?x=1&to=%2F/b%3Fc%26d+%0D%5C"),
            "302 /b%3Fc&d%20%0D%5C?a=//b%3Fc%26d%20%0D%5C");
  EXPECT_EQ(describe_rewrite(rewrites, "/a\xff\n"), "200 /files/%FF%0A");
  EXPECT_EQ(describe_rewrite(rewrites, "/a../secret"), "400 ");
  EXPECT_EQ(describe_rewrite(rewrites, "/go", "?to=%00"), "");
}

TEST(Rewrites, TheFirstOfManyRulesThatMatchesApplies) {
  std::vector<std::shared_ptr<const RewriteRule>> rules;
  rules.reserve(202);
  for (int index = 0; index < 200; ++index)
    rules.push_back(compile_rewrite_rule(fmt::format("^/{}", index), http::Status::ok,
                                         fmt::format("/r{}", index)));
  rules.push_back(compile_rewrite_rule("^/1", http::Status::ok, ""));
  rules.push_back(compile_rewrite_rule("^/19", http::Status::ok, "/replaced"));
  const RewriteSet rewrites(rules);
  EXPECT_EQ(describe_rewrite(rewrites, "/23"), "200 /r2");
  EXPECT_EQ(describe_rewrite(rewrites, "/199"), "200 /replaced");
  EXPECT_EQ(describe_rewrite(rewrites, "/1"), "");
}

TEST(Rewrites, ARuleThatCannotWorkIsRefused) {
  const std::pair<const char*, const char*> cases[] = {
      {"^/(?!a)", "/b"}, {"^/(a)", "/$2"},
      {"^/a", "/$uri"},  {"^/(.*)", "https://a.example$1"},
      {"^/a ?b", "/c"},  {R"(^/a\?b=(\d))", "/$1"},
      {"^a", "/b"},      {"^/a", "/../b"},
      {"^/a", "/b$"},    {"^/(.*)", "//$1"},
      {"^/a", "/a/b"}};
  for (const auto& rule : cases) {
    EXPECT_THROW(compile_rewrite_rule(rule.first, http::Status::found, rule.second),
                 std::runtime_error)
        << rule.first << " = " << rule.second;
  }
}

}  // namespace
}  // namespace prws::routing
