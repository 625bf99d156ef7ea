#include "prws/server/poll_coalescer.hpp"

#include <gtest/gtest.h>

namespace prws::server {
namespace {

class PollCoalescing : public testing::Test {
 protected:
  // Ten milliseconds of requests, one in each `interval`, from clients that wait `client_delay`
  // between requests.
  Duration simulate_load(Duration interval, Duration client_delay, Duration max_pause = 100us) {
    for (const Instant end = now + 10ms; now < end;) {
      coalescer.record_event(client_delay);
      coalescer.record_poll(now += interval, max_pause);
    }
    return coalescer.get_pause(now);
  }

  PollCoalescer coalescer;
  Instant now = Instant(1h);
};

TEST_F(PollCoalescing, ManyClientsGetTheLongestPause) {
  EXPECT_EQ(simulate_load(10us, 20ms), 100us);
}
TEST_F(PollCoalescing, FastClientsGetAShorterPause) { EXPECT_EQ(simulate_load(10us, 360us), 60us); }
TEST_F(PollCoalescing, ALowRequestRateGetsNoPause) { EXPECT_EQ(simulate_load(70us, 20ms), 0us); }
TEST_F(PollCoalescing, MaxPauseLimitsThePause) { EXPECT_EQ(simulate_load(10us, 20ms, 30us), 30us); }
TEST_F(PollCoalescing, AZeroMaxPauseDisablesIt) { EXPECT_EQ(simulate_load(10us, 20ms, 0us), 0us); }

TEST_F(PollCoalescing, FewClientsGetNoPause) {
  for (int clients = 1; clients < 30; ++clients) {
    EXPECT_EQ(simulate_load(10us, clients * 10us, 10ms), 0us) << clients;
  }
}

TEST_F(PollCoalescing, OneFastClientShortensOrEndsThePause) {
  ASSERT_EQ(simulate_load(10us, 20ms), 100us);
  for (const auto& [client_delay, pause] : {std::pair(120us, 60us), std::pair(80us, 0us)}) {
    coalescer.record_event(client_delay);
    for (int i = 0; i < 100; ++i) coalescer.record_event(20ms);
    coalescer.record_poll(now += 1ms, 100us);
    EXPECT_EQ(coalescer.get_pause(now), pause);
  }
}

TEST_F(PollCoalescing, ASaturatedWorkerDoesNotPause) {
  ASSERT_EQ(simulate_load(10us, 20ms), 100us);
  EXPECT_EQ(coalescer.get_pause(now + 400us), 0us);
}

TEST_F(PollCoalescing, TheFirstRequestAfterAnIdlePeriodEndsThePause) {
  ASSERT_EQ(simulate_load(10us, 20ms), 100us);
  coalescer.record_event(1s);
  coalescer.record_poll(now += 1s, 100us);
  EXPECT_EQ(coalescer.get_pause(now), 0us);
}

}  // namespace
}  // namespace prws::server
