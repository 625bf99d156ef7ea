#include "prws/routing/path_ambiguity.hpp"

#include <gtest/gtest.h>

#include "../../support.hpp"
#include "prws/config/http_types.hpp"

namespace prws::test {
namespace {

class PathAmbiguityTest : public testing::Test {
 protected:
  bool is_ambiguous(const std::string& raw_path) const {
    const routing::VirtualHost& site = settings_.sites->find_by_host("");
    return routing::is_path_ambiguous(
        site, raw_path, *site.find_policy(config::normalize_url_path(raw_path).value()));
  }

 private:
  const config::Settings settings_ =
      build_settings("/", {{"upstream.url", "http://127.0.0.1:1"},
                           {R"(paths."/api/*".upstream.url)", "http://127.0.0.1:2"},
                           {R"(paths."/admin/*".deny)", "0.0.0.0/0"},
                           {R"(paths."/my files/*".deny)", "0.0.0.0/0"}});
};

TEST_F(PathAmbiguityTest, RejectsSpellingsThatABackendMayReadAsAnotherRoute) {
  for (const char* path : {"/%61dmin/x", "/ADMIN/x", "/admin/../x", "/admin;a/x", "/x/..;/admin",
                           "/x\\..\\admin", "/%2561dmin", "//host/admin", "/admin./x", "/admin%20",
                           "/x/../admin/..%2Fy", "/y/../admin//../x", "//api/x", "/api/../x",
                           "/api%2Fx", "/api/..;/x", "/api/%252e%252e/x"}) {
    EXPECT_TRUE(is_ambiguous(path)) << path;
  }
}

TEST_F(PathAmbiguityTest, AcceptsSpellingsThatStayWithinTheirRoute) {
  for (const char* path :
       {"/", "/admin/x", "/administrator", "/my%20files/x", "/api/a%2Fb", "/api//a", "/api/a/../b",
        "/api/a;b=1", "/API/x", "/x/100%25", "/.well-known/x"}) {
    EXPECT_FALSE(is_ambiguous(path)) << path;
  }
}

}  // namespace
}  // namespace prws::test
