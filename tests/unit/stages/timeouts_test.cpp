// The state machine's deadlines, with a clock that the test advances.

#include "stage_fixture.hpp"

namespace prws::test {
namespace {

class Timeouts : public StageTest {
 protected:
  void connect_and_serve(const std::string& input) {
    complete_passes(accept_client(input));
    run_pending_passes();
  }

  bool is_open_after(Duration duration) {
    advance_clock(duration);
    run_pending_passes();
    return connections.get_open_count() > 0;
  }
};

TEST_F(Timeouts, AnIdleConnectionClosesAtTimeoutsIdle) {
  connect_and_serve(build_request("/hello.txt"));
  EXPECT_TRUE(is_open_after(70s));
  EXPECT_FALSE(is_open_after(5s));
  EXPECT_THAT(clients[0].receive_until(""), testing::EndsWith("hello\n"));
}

TEST_F(Timeouts, ARequestThatIsAlreadyInTheSocketIsServedAfterTheDeadline) {
  connect_and_serve(build_request("/hello.txt"));
  clients[0].receive_until("hello\n");
  clients[0].send(build_request("/hello.txt"));
  advance_clock(1h);
  // Without a poll, so that the wake-up arrives before the socket's event.
  complete_passes(
      connections.dispatch_connections(connections.take_queued_connections(), get_time()));
  EXPECT_THAT(clients[0].receive_until("hello\n"), testing::StartsWith("HTTP/1.1 200"));
  EXPECT_TRUE(is_open_after(1s));
}

TEST_F(Timeouts, MoreBytesOfAHeadDoNotExtendItsDeadline) {
  connect_and_serve("GET / HT");
  EXPECT_TRUE(is_open_after(10s));
  clients[0].send("TP/1.1\r\n");
  EXPECT_TRUE(is_open_after(0s));
  EXPECT_FALSE(is_open_after(5s));
  EXPECT_THAT(clients[0].receive_until(""), testing::StartsWith("HTTP/1.1 408"));
}

TEST_F(Timeouts, ALoadThatNeverCompletesGives504AndKeepsTheConnection) {
  Batch batch = accept_client(build_request("/hello.txt"));
  run_until(batch, Outcome::parsed);
  run_stage(*lookup, batch);
  complete_passes(batch.split(1));
  EXPECT_TRUE(is_open_after(30s));
  EXPECT_THAT(clients[0].receive_until("Timeout\n"), testing::StartsWith("HTTP/1.1 504"));
  complete_passes(std::move(batch));
}

TEST_F(Timeouts, AnUnreadBodyIsDiscardedOnlyUntilTimeoutsLinger) {
  connect_and_serve("POST /hello.txt HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n");
  EXPECT_THAT(clients[0].receive_until("Allowed\n"), testing::StartsWith("HTTP/1.1 405"));
  EXPECT_TRUE(is_open_after(3s));
  clients[0].send("more");
  EXPECT_TRUE(is_open_after(0s));
  EXPECT_FALSE(is_open_after(2s));
}

TEST_F(Timeouts, DrainingShortensTheIdleTimeout) {
  connect_and_serve(build_request("/hello.txt"));
  connections.start_draining(get_time());
  EXPECT_FALSE(is_open_after(1s));
}

}  // namespace
}  // namespace prws::test
