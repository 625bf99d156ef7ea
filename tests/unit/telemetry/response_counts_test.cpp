#include "prws/telemetry/response_counts.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "prws/telemetry/upstream_counters.hpp"
#include "prws/util/hash.hpp"

namespace prws::telemetry {
namespace {

class ResponseCountTable : public testing::Test {
 protected:
  ResponseCountTable() {
    remove_response_counts([](std::uint64_t /*site_id*/) { return true; });
  }

  static void add_response(std::uint64_t site_id, unsigned code) {
    if (!try_count_response(site_id, code)) count_response(site_id, code, 1);
  }
  static std::uint64_t get_site_id(unsigned number) {
    return util::hash_text(std::to_string(number));
  }
};

TEST_F(ResponseCountTable, CountsOfAllThreadsSurviveGrowthAndThreadExit) {
  ResponseCounts expected;
  for (int round = 0; round < 2; ++round) {
    const std::jthread thread([&] {
      for (unsigned number = 0; number < 10'000; ++number) {
        for (const unsigned code : {200U, 404U, 200U}) {
          add_response(get_site_id(number), code);
          ++expected[{get_site_id(number), code}];
        }
      }
    });
  }
  add_response(get_site_id(0), 200);
  ++expected[{get_site_id(0), 200}];
  EXPECT_TRUE(sum_response_counts() == expected);
}

TEST_F(ResponseCountTable, UnregisteredCodesShareTheCounterOfTheirClass) {
  for (unsigned code = 100; code < 600; ++code) add_response(no_site_id, code);
  const ResponseCounts counts = sum_response_counts();
  EXPECT_EQ(counts.size(), 62 + 5);
  EXPECT_EQ(counts.at({no_site_id, 511}), 1);
  EXPECT_EQ(counts.at({no_site_id, 5}), 89);
}

TEST_F(ResponseCountTable, RemovedSiteRestartsFromZeroAndOthersKeepTheirCounts) {
  for (unsigned number = 1; number <= 150; ++number) {
    add_response(get_site_id(0), 200);
    add_response(get_site_id(number), 200);
    remove_response_counts([](std::uint64_t site_id) { return site_id != get_site_id(0); });
  }
  add_response(get_site_id(150), 200);
  EXPECT_EQ(sum_response_counts(),
            (ResponseCounts{{{get_site_id(0), 200}, 150}, {{get_site_id(150), 200}, 1}}));
}

TEST(UpstreamCounters, LatencyIsInTheFirstBucketWithAHigherLimit) {
  UpstreamCounters counters;
  for (const Duration latency : std::initializer_list<Duration>{-1us, 1023us, 1024us, 67s, 68s, 9h})
    counters.record_response(200, latency);
  EXPECT_EQ(counters.latency_counts[0], 2);
  EXPECT_EQ(counters.latency_counts[1], 1);
  EXPECT_EQ(counters.latency_counts[16], 1);
  EXPECT_EQ(counters.latency_counts[17], 2);
}

TEST(UpstreamCounters, AddressKeepsItsCountersOnlyWhileTheyAreHeld) {
  auto counters = UpstreamCounters::acquire_instance("held");
  ++counters->attempt_count;
  for (int i = 0; i < 100; ++i) UpstreamCounters::acquire_instance(std::to_string(i));
  EXPECT_EQ(UpstreamCounters::acquire_instance("held"), counters);
  counters.reset();
  EXPECT_EQ(UpstreamCounters::acquire_instance("held")->attempt_count, 0);
}

}  // namespace
}  // namespace prws::telemetry
