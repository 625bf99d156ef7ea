// Each stage by itself, with real sockets and files.

#include <future>
#include <random>

#include "prws/os/epoll.hpp"
#include "stage_fixture.hpp"

namespace prws::test {

StageTest::~StageTest() { EXPECT_EQ(connections.get_blocks().get_available_count(), block_count); }

namespace {

using server::Block;
using testing::EndsWith;
using testing::StartsWith;
using Stages = StageTest;

TEST_F(Stages, AcceptStopsAtItsLimit) {
  apply_settings({{"accept.limit", "3"}});
  for (int i = 0; i < 4; ++i) clients.emplace_back(port.get_number()).send("G");
  Batch batch = accept_client("G");
  EXPECT_EQ(batch.size(), 3);
  EXPECT_EQ(get_first_block(batch).outcome, Outcome::readable);
  run_stage(*finalize, batch);
}

TEST_F(Stages, AcceptWithoutEagerReadLeavesTheConnectionToEpoll) {
  apply_settings({{"accept.eager_read", "false"}});
  Batch batch = accept_client("G");
  EXPECT_EQ(get_first_block(batch).outcome, Outcome::finished);
  run_stage(*finalize, batch);
  batch = collect_passes();
  EXPECT_EQ(get_first_block(batch).outcome, Outcome::readable);
  run_stage(*finalize, batch);
}

TEST_F(Stages, AOneRequestConnectionNeverEntersEpoll) {
  load_into_cache("/hello.txt");
  Batch batch = accept_client("GET /hello.txt HTTP/1.0\r\nAccept: */* HTTP/1.0\r\n\r\n");
  const server::Connection& connection = *get_first_block(batch).connection;
  run_until(batch);
  run_stage(*finalize, batch);
  EXPECT_FALSE(connection.registration.is_registered);
  EXPECT_THAT(clients.back().receive_until(""), EndsWith("Connection: close\r\n\r\nhello\n"));
}

TEST_F(Stages, ReadGivesEachBlockItsOwnBytesWithOrWithoutTheRing) {
  for (const char* ring : {"true", "false"}) {
    apply_settings({{"io.uring", ring}});
    Batch batch = accept_client("one");
    batch.append(accept_client("two"));
    run_stage(*read, batch);
    std::vector<std::string_view> inputs;
    for (const Block& block : batch.as_range<Block>()) inputs.push_back(block.input.get_bytes());
    EXPECT_THAT(inputs, testing::ElementsAre("one", "two"));
    EXPECT_FALSE(get_first_block(batch).connection->ownership.has_events(os::readable));
    run_stage(*finalize, batch);
  }
}

TEST_F(Stages, ReadSeesAFinWhoseEdgeCameWithTheData) {
  Batch batch = accept_client("GET /hello.txt");
  run_until(batch);
  run_stage(*finalize, batch);
  clients[0].send(" HTTP/1.1\r\nHost: a\r\n\r\n");
  net::shut_down_sending(clients[0].socket.get());
  serve_until_closed(collect_passes());
  EXPECT_THAT(clients[0].receive_until(""), EndsWith("hello\n"));
}

TEST_F(Stages, ParseStopsAtThePipelineLimitAndAfterConnectionClose) {
  std::string burst;
  for (int i = 0; i < 40; ++i) burst += build_request("/a%20" + std::to_string(i));
  Batch batch = accept_client(burst);
  batch.append(accept_client(build_request("/a", "Connection: close\r\n") + build_request("/b")));
  run_until(batch, Outcome::parsed);
  std::vector<std::string_view> last_paths;
  for (const Block& block : batch.as_range<Block>()) {
    last_paths.push_back(block.streams.back().path);
  }
  EXPECT_THAT(last_paths, testing::ElementsAre("/a 31", "/a"));
  for (Block& block : batch.as_range<Block>())
    block.abort_connection(telemetry::CloseReason::stopped);
  run_stage(*finalize, batch);
}

TEST_F(Stages, ResponsesBeforeAMissAreSentWhileTheFileStageLoadsIt) {
  load_into_cache("/hello.txt");
  root.write_file("cold.txt", "cold\n");
  Batch batch = accept_client(build_request("/hello.txt") + build_request("/cold.txt") +
                              build_request("/hello.txt", "Connection: close\r\n"));
  run_until(batch, Outcome::parsed);
  run_stage(*lookup, batch);
  Batch block = batch.split(1);
  EXPECT_EQ(get_first_block(block).outcome, Outcome::response_ready);
  EXPECT_EQ((*batch.as_range()).outcome, Outcome::needs_disk);
  run_until(block);
  run_stage(*finalize, block);
  EXPECT_THAT(clients.back().receive_until("hello\n"), StartsWith("HTTP/1.1 200"));
  EXPECT_FALSE(connections.has_queued_connections());

  run_stage(*file, batch);
  EXPECT_EQ((*batch.as_range()).outcome, Outcome::job_completed);
  run_stage(*lookup, batch);
  EXPECT_TRUE(connections.has_queued_connections());
  serve_until_closed(collect_passes());
  EXPECT_THAT(clients.back().receive_until(""), testing::ContainsRegex("cold\nHTTP.*hello\n$"));
}

class SendOrder : public Stages, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(, SendOrder, testing::Values("shortest", "arrival"));

TEST_P(SendOrder, GivesEachConnectionOneQuantumInThatOrder) {
  apply_settings({{"send.quantum", "32KiB"}, {"send.order", GetParam()}});
  root.write_file("long", std::string(1 << 20, 'l'));
  root.write_file("short", std::string(1 << 19, 's'));
  load_into_cache("/long");
  load_into_cache("/short");
  Batch batch = accept_client("GET /long HTTP/1.0\r\n\r\n");
  batch.append(accept_client("GET /short HTTP/1.0\r\n\r\n"));
  run_until(batch, Outcome::response_ready);

  // Epoll reports sockets in the order in which they became readable, and a head waits for its
  // body.
  os::Epoll arrivals;
  for (const std::size_t i : {2, 3}) {
    arrivals.add(clients[i].socket.get(), os::Epoll::level_triggered_input);
  }
  run_stage(*send, batch);
  EXPECT_EQ(arrivals.wait(os::no_timeout)[0].fd,
            clients[GetParam() == "shortest" ? 3 : 2].socket.get());
  for (const Block& block : batch.as_range<Block>()) EXPECT_EQ(block.sent_size, 32 << 10);
  run_stage(*finalize, batch);
  EXPECT_TRUE(connections.has_queued_connections());
}

TEST_F(Stages, LargeBodiesOfOneBatchArriveWholeAndInOrder) {
  std::minstd_rand random(1);
  std::vector<std::string> targets;
  std::vector<std::string> bodies;
  for (const std::size_t size : {64 << 10, (64 << 10) + 1, 120 << 10, 300 << 10, 3 << 19}) {
    std::string body(size, '\0');
    std::ranges::generate(body, [&] { return static_cast<char>(random()); });
    root.write_file(std::to_string(size), body);
    const std::string target = "/" + std::to_string(size);
    load_into_cache(target);
    targets.push_back(target);
    bodies.push_back(std::move(body));
  }
  Batch batch;
  std::vector<std::future<std::string>> outputs;
  for (const std::string& target : targets) {
    batch.append(
        accept_client(build_request(target) + build_request(target, "Connection: close\r\n")));
    outputs.push_back(std::async(std::launch::async,
                                 [&client = clients.back()] { return client.receive_until(""); }));
  }
  run_until(batch, Outcome::response_ready);
  run_stage(*send, batch);
  serve_until_closed(std::move(batch));

  for (auto output = outputs.begin(); const std::string& body : bodies) {
    std::string remaining = (output++)->get();
    for (int response = 0; response < 2; ++response) {
      remaining.erase(0, remaining.find("\r\n\r\n") + 4);
      ASSERT_TRUE(remaining.starts_with(body)) << body.size();
      remaining.erase(0, body.size());
    }
    EXPECT_EQ(remaining.size(), 0);
  }
}

TEST_F(Stages, SendLeavesAColdPartOfALargeFileToTheFileStage) {
  apply_settings({{"cache.max_bytes", "4MiB"}});  // too small for a snapshot
  root.write_file("large", "");
  std::filesystem::resize_file(root.path / "large", 20 << 20);
  load_into_cache("/large");
  Batch batch = accept_client(build_request("/large", "Range: bytes=-3\r\nConnection: close\r\n"));
  run_until(batch, Outcome::needs_disk);
  EXPECT_EQ(batch.size(), 2);
  serve_until_closed(std::move(batch));
  EXPECT_THAT(clients.back().receive_until(""), EndsWith(std::string("\r\n\r\n\0\0\0", 7)));
}

TEST_F(Stages, AnySplitOfTheInputGivesTheSameResponses) {
  const std::string input = build_request("/hello.txt", "Range: bytes=0-0,2-3\r\n") +
                            "\r\nHEAD /absent HTTP/1.1\nHost: a\n\n" +
                            build_request("/./hello.txt?" + std::string(3000, 'q')) +
                            build_request("/hello.txt", "Connection: close\r\n");
  std::set<std::string> outputs;
  std::minstd_rand random(1);
  for (int round = 0; round < 100; ++round) {
    std::string_view remaining = input;
    const auto take_fragment = [&] {
      const std::string_view fragment =
          remaining.substr(0, 1 + random() % (round % 2 == 0 ? 40 : 4000));
      remaining.remove_prefix(fragment.size());
      return std::string(fragment);
    };
    Batch batch = accept_client(take_fragment());
    while (!remaining.empty()) {
      run_until(batch);
      run_stage(*finalize, batch);
      clients.back().send(take_fragment());
      batch = collect_passes();
    }
    serve_until_closed(std::move(batch));
    outputs.insert(normalize_dates(clients.back().receive_until("")));
  }
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_THAT(*outputs.begin(), testing::ContainsRegex("206.*404.*200.*200"));
}

}  // namespace
}  // namespace prws::test
