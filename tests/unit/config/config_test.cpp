#include <gmock/gmock.h>

#include "../../support.hpp"
#include "prws/config/options.hpp"
#include "prws/config/suggestions.hpp"

namespace prws::test {
namespace {

TEST(Config, SizesAndDurationsTakeUnits) {
  for (const auto& [text, bytes] :
       {std::pair("1.5 MiB", 3 << 19), {"64k", 1 << 16}, {"2mb", 2'000'000}, {"70000", 70'000}}) {
    EXPECT_EQ(build_settings("/", {{"cache.max_bytes", text}}).cache_bytes, bytes);
  }
  for (const auto& [text, duration] :
       {std::pair<const char*, Duration>("250ms", 250ms), {"1.5 m", 90s}, {"2H", 2h}, {"0", 0s}}) {
    EXPECT_EQ(build_settings("/", {{"timeouts.drain", text}}).drain_timeout, duration);
  }
  for (const char* text :
       {"", "5", "-1s", "nans", "1e400s", "99999999999999999h", "[\"1s\", \"2s\"]"}) {
    EXPECT_THROW(build_settings("/", {{"timeouts.drain", text}}), config::Error) << text;
  }
}

TEST(Config, EveryOptionIsDescribedOnce) {
  std::set<std::string> keys;
  for (const config::Option& option : config::get_options()) {
    EXPECT_TRUE(
        keys.insert(option.key + (option.scope == config::Scope::server ? "" : " in a table"))
            .second)
        << option.key;
    EXPECT_TRUE(option.help.ends_with('.') && !option.type.empty()) << option.key;
  }
}

TEST(Config, AutoValuesDependOnTheMachine) {
  const config::Settings settings =
      config::build({config::make_assignment("root", "/", "test"),
                     config::make_assignment("connections.max", "5000", "test")},
                    {.cores = 6, .memory = 400 << 20, .descriptors = 1024});
  EXPECT_EQ(settings.stages[1].threads, 6);
  EXPECT_EQ(settings.stages[3].threads, 1);
  EXPECT_EQ(settings.cache_bytes, 100 << 20);
  EXPECT_LT(settings.max_connections + settings.cache_descriptors, 1024 - 64);
}

TEST(Config, OnlyACloseMatchIsSuggested) {
  const std::vector<std::string> names{"drain", "list", "listen", "reload", "stop"};
  for (const auto& [text, expected] : {std::pair("lsit", "list"),
                                       {"Listen", "listen"},
                                       {"relaod", "reload"},
                                       {"version", ""},
                                       {"limit_rate", ""},
                                       {"top", ""},
                                       {"", ""}}) {
    EXPECT_EQ(config::find_closest_match(text, names), expected) << text;
  }
}

}  // namespace
}  // namespace prws::test
