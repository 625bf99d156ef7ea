#include <gmock/gmock.h>

#include "../../support.hpp"
#include "prws/config/sources.hpp"

namespace prws::test {
namespace {

TEST(PathRule, MatchesEveryPathUnderAMatchingDirectory) {
  for (const char* pattern : {"/a", "/a/", "/a/*", "/a/**"}) {
    for (const char* path : {"/a", "/a/", "/a/b/c"}) {
      EXPECT_TRUE((routing::PathRule{pattern, {}}.matches(path))) << pattern << path;
    }
    EXPECT_FALSE((routing::PathRule{pattern, {}}.matches("/ab"))) << pattern;
  }
  EXPECT_TRUE((routing::PathRule{"*.js", {}}.matches("/a/b.js")));
  EXPECT_FALSE((routing::PathRule{"*.js", {}}.matches("/a/b.json")));
}

TEST(VirtualHost, LongestMountPrefixIsSelected) {
  const auto sites =
      build_settings("/root", {{"mounts./a", "/one"}, {"mounts./a/b", "/two"}}).sites;
  for (const auto& [path, directory] : {std::pair("/", "/root"),
                                        {"/ab", "/root"},
                                        {"/a", "/one"},
                                        {"/a/", "/one"},
                                        {"/a/bc", "/one"},
                                        {"/a/b/c/", "/two"}}) {
    EXPECT_EQ(sites->find_by_host("").find_mount(path).second, directory) << path;
  }
}

TEST(Policy, RepresentationHeadersAreNotInTheHeaderBlock) {
  const auto sites =
      build_settings("/", {{"headers.content-type", "a/b"}, {"headers.Content-Encoding", "GZIP"}})
          .sites;
  const auto policy = sites->find_by_host("").find_policy("/");
  EXPECT_EQ(policy->content_type, "a/b");
  EXPECT_EQ(policy->content_encoding, "gzip");
  EXPECT_EQ(policy->get_header_block(http::Status::ok, false),
            "Cache-Control: no-cache\r\nServer: prws\r\nX-Content-Type-Options: nosniff\r\n");
}

TEST(Router, ListsEachSecretFileOnce) {
  const TemporaryDirectory directory;
  directory.write_file("prws.toml", R"(
      root = "/"
      tls = { listen = "127.0.0.1:0", cert = ["/rsa.crt", "/ec.crt"], key = ["/rsa.key", "/ec.key"] }
      paths."/a".auth.file = "/users"
      sites.a = { root = "/", tls.cert = "/combined.pem", auth.file = "/users" }
      sites.b = { root = "/", paths."/b".auth.file = "/admins" })");
  const std::string config_file = directory.path / "prws.toml";
  const config::ConfigSources sources(config_file, {});
  const auto sites = config::build(sources.get_effective_assignments(), machine).sites;
  EXPECT_THAT(sites->get_secret_files(),
              testing::UnorderedElementsAre(config_file, "/rsa.key", "/ec.key", "/combined.pem",
                                            "/users", "/admins"));
}

}  // namespace
}  // namespace prws::test
