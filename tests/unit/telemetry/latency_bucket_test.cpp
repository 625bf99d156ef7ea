#include <gmock/gmock.h>

#include "prws/telemetry/counters.hpp"

namespace prws::test {
namespace {

TEST(LatencyHistogram, ValueIsInTheFirstBucketWithAHigherLimit) {
  for (Duration latency = 1us; latency < 1h; latency += latency / 7) {
    const std::size_t bucket = telemetry::get_bucket_index(latency);
    ASSERT_LT(latency, telemetry::get_bucket_limit(bucket));
    ASSERT_GE(latency, telemetry::get_bucket_limit(bucket - 1));
  }
}

}  // namespace
}  // namespace prws::test
