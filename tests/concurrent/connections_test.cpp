// The races between events, owners and blocks.

#include <gtest/gtest.h>

#include "../support.hpp"

namespace prws::test {
namespace {

TEST(Ownership, AnEdgeThatArrivesWhileOwnedIsSeenWhenItParks) {
  server::Ownership ownership;
  ownership.mark_open(0);
  EXPECT_FALSE(ownership.signal(os::readable));
  EXPECT_FALSE(ownership.park(os::readable));
  ownership.clear_events(os::readable);
  EXPECT_TRUE(ownership.park(os::readable));
}

TEST(Ownership, AnEdgeThatIsNotAwaitedIsRemembered) {
  server::Ownership ownership;
  ownership.mark_open(0);
  ASSERT_TRUE(ownership.park(os::writable));
  EXPECT_FALSE(ownership.signal(os::readable));
  EXPECT_TRUE(ownership.signal(os::writable));
  EXPECT_TRUE(ownership.has_events(os::readable));
}

TEST(Ownership, ThereIsOneOwnerAtATimeAndNoEventIsLost) {
  server::Ownership ownership;
  ASSERT_TRUE(ownership.park(server::woken));
  std::atomic<int> posted = 0;
  int seen = 0;  // plain, since only the owner accesses it
  const auto post = [&] {
    for (int i = 0; i < 100'000; ++i) {
      ++posted;
      if (!ownership.signal(server::woken)) continue;
      do {
        ownership.clear_events(server::woken);
        seen = posted;
      } while (!ownership.park(server::woken));
    }
  };
  { const std::array threads{std::jthread(post), std::jthread(post), std::jthread(post)}; }
  EXPECT_EQ(seen, 300'000);
}

class Handoffs : public testing::TestWithParam<const char*> {};

TEST_P(Handoffs, AConnectionThatWaitsForABlockIsServedWithoutAnotherEdge) {
  RunningServer server({{"pipeline.blocks", "1"}, {"pipeline.handoff", GetParam()}});
  std::vector<Client> clients;
  while (clients.size() < 100) clients.emplace_back(server.port.get_number());
  for (int round = 0; round < 30; ++round) {
    for (const Client& client : clients) client.send(build_request("/hello.txt"));
    for (Client& client : clients) {
      ASSERT_TRUE(client.receive_until("hello\n").starts_with("HTTP/1.1 200"));
    }
  }
  spin_until([&] { return server.pipeline.get_gauges().free_blocks == 1; });
}

TEST_P(Handoffs, AStopInTheMiddleOfWorkReturnsEveryBlockAndConnection) {
  for (int round = 0; round < 20; ++round) {
    RunningServer server(OptionValues{{"pipeline.handoff", GetParam()}});
    std::vector<Client> clients;
    while (clients.size() < 30) {
      clients.emplace_back(server.port.get_number())
          .send(build_request("/hello.txt") + build_request("/" + std::to_string(clients.size())) +
                "GET");
    }
    ASSERT_TRUE(server.pipeline.stop());
    const stages::Gauges gauges = server.pipeline.get_gauges();
    ASSERT_EQ(gauges.free_blocks, gauges.blocks);
    ASSERT_EQ(gauges.connections + gauges.connection_memory_bytes, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Both, Handoffs, testing::Values("carry", "wake"));

}  // namespace
}  // namespace prws::test
