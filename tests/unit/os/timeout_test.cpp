#include "prws/os/timeout.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "prws/os/clock.hpp"

namespace prws::os {
namespace {

// Both cases run concurrently, because each takes longer than the 5 s timeout.
TEST(RunWithTimeout, TimesOutOnlyWithoutProgress) {
  auto progressing = std::async(std::launch::async, [] {
    return run_with_timeout([] {
      for (int i = 0; i < 55; ++i) {
        report_progress("/srv/a.pem");
        std::this_thread::sleep_for(100ms);
      }
      return 42;
    });
  });

  std::promise<void> unblock;
  const auto block = [unblocked = unblock.get_future().share()] {
    report_progress("/srv/b.pem");
    unblocked.wait();
  };
  EXPECT_THAT([&] { run_with_timeout(block); },
              testing::ThrowsMessage<std::runtime_error>("reading /srv/b.pem timed out after 5s"));
  unblock.set_value();
  EXPECT_EQ(progressing.get(), 42);
}

}  // namespace
}  // namespace prws::os
