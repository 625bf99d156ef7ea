#include "prws/telemetry/response_counts.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace prws::telemetry {
namespace {

TEST(ConcurrentResponseCounts, CountNeverDecreasesDuringRebuildsAndRemovals) {
  constexpr std::uint64_t kept_site_id = 1ULL << 63;
  constexpr std::uint64_t response_count = 5000;
  constexpr std::uint64_t thread_count = 3;
  std::vector<std::jthread> threads;
  while (threads.size() < thread_count) {
    threads.emplace_back([] {
      for (std::uint64_t i = 1; i <= response_count; ++i) {
        if (!try_count_response(kept_site_id, 200)) count_response(kept_site_id, 200, 1);
        count_response(i * 0x9e3779b97f4a7c15, 404, 1);
      }
    });
  }
  std::uint64_t previous_count = 0;
  while (previous_count < thread_count * response_count) {
    remove_response_counts([](std::uint64_t site_id) { return site_id != kept_site_id; });
    const std::uint64_t count = sum_response_counts()[{kept_site_id, 200}];
    ASSERT_GE(count, previous_count);
    previous_count = count;
  }
  EXPECT_EQ(previous_count, thread_count * response_count);
}

}  // namespace
}  // namespace prws::telemetry
