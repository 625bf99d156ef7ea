// The parts of the fast path, one at a time.

#include <benchmark/benchmark.h>

#include <random>

#include "../tests/support.hpp"
#include "prws/codec/http1_parser.hpp"
#include "prws/handlers/static_file_handler.hpp"
#include "prws/os/epoll.hpp"
#include "prws/routing/router.hpp"

namespace prws::test {
namespace {

void parse_request(benchmark::State& state, const char* headers) {
  const std::string head = build_request("/library/socket.html", headers);
  std::pmr::monotonic_buffer_resource scratch;
  for ([[maybe_unused]] auto iteration : state) {
    http::RequestHead request;
    benchmark::DoNotOptimize(codec::parse_head(head, request, scratch));
  }
}
BENCHMARK_CAPTURE(parse_request, minimal, "");
BENCHMARK_CAPTURE(parse_request, browser, browser_headers);

// A push and a pop of a batch of this size.
void push_and_pop(benchmark::State& state) {
  std::vector<engine::Task> tasks(static_cast<std::size_t>(state.range()));
  engine::Batch batch;
  for (engine::Task& task : tasks) batch.push(task);
  engine::TaskPool pool;
  for ([[maybe_unused]] auto iteration : state) {
    pool.push(std::move(batch), {});
    batch = pool.pop(engine::max_batch_size, {}).batch;
  }
}
BENCHMARK(push_and_pop)->Arg(1)->Arg(64);

// One task through four empty stages, from an event source that always has the next.
void handoff(benchmark::State& state, engine::Handoff handoff) {
  struct Pass final : engine::Stage {
    void run(engine::Batch& batch, Instant /*now*/) override {
      for (engine::Task& task : batch.as_range()) {
        task.outcome = static_cast<Outcome>(static_cast<int>(task.outcome) + 1);
      }
    }
  };
  struct Loop final : engine::EventSourceFactory {
    struct EventSource final : engine::EventSource {
      explicit EventSource(Loop& owner) : loop(owner) {}
      bool has_work() override { return loop.has_returned && loop.remaining_rounds > 0; }
      void wait(bool may_sleep) override {
        if (may_sleep) poller.wait(os::no_timeout);
      }
      void interrupt() override { poller.interrupt(); }
      engine::Batch collect_tasks(Instant /*now*/) override {
        if (!has_work()) return {};
        loop.has_returned = false;
        loop.task.outcome = {};
        return engine::Batch(loop.task);
      }
      Loop& loop;
      os::Epoll poller;
    };
    std::unique_ptr<engine::EventSource> create_event_source(unsigned /*worker*/) override {
      return std::make_unique<EventSource>(*this);
    }
    engine::Task task;
    std::atomic<bool> has_returned = true;
    std::atomic<long> remaining_rounds = 0;
  } loop;

  engine::TimerThread timers;
  engine::Engine engine(timers, 1);

  // Removes the task from the pipeline, and starts the next round.
  struct Sink final : engine::Stage {
    Sink(Loop& owner, engine::Engine& runner) : loop(owner), parent_engine(runner) {}
    void run(engine::Batch& batch, Instant /*now*/) override {
      batch.release();
      if (--loop.remaining_rounds == 0) loop.remaining_rounds.notify_one();
      loop.has_returned = true;
      parent_engine.wake_one(0);
    }
    Loop& loop;
    engine::Engine& parent_engine;
  };

  engine.set_handoff(handoff);
  for (engine::StageId id = 0; id < 3; ++id) {
    engine.add_stage({"pass", {}, std::make_unique<Pass>(), id == 0 ? &loop : nullptr});
  }
  const engine::StageId sink_id =
      engine.add_stage({"sink", {}, std::make_unique<Sink>(loop, engine)});
  engine.set_routes(
      [=](Outcome outcome) { return std::min(static_cast<engine::StageId>(outcome), sink_id); });
  for (engine::StageId id = 0; id < 4; ++id) engine.configure_pool(id, {});
  while (state.KeepRunningBatch(10'000)) {
    loop.remaining_rounds = 10'000;
    engine.wake_one(0);
    while (const long left = loop.remaining_rounds) loop.remaining_rounds.wait(left);
  }
}
BENCHMARK_CAPTURE(handoff, carry, engine::Handoff::carry)->UseRealTime();
BENCHMARK_CAPTURE(handoff, wake, engine::Handoff::wake)->UseRealTime();

// All that the resource manager does for a hit, among this many files and with this many path
// rules.
void cache_hit(benchmark::State& state) {
  const TemporaryDirectory root;
  OptionValues rules;
  for (int i = 0; i < state.range(1); ++i) {
    rules.emplace_back(fmt::format("paths.\"/*{}*\".headers.X-Rule", i), "yes");
  }
  const auto sites = build_settings(root.path, rules).sites;
  cache::FileCache cache;
  cache.configure(sites, {1 << 30, 1 << 20, 100});

  std::deque<std::string> paths;
  std::vector<files::CacheKey> keys;
  for (int i = 0; i < state.range(0); ++i) {
    root.write_file(paths.emplace_back(fmt::format("/library/page-{}.html", i)).substr(1), "x");
    keys.emplace_back(files::CacheKey::Kind::page, sites->get_sites()[0]->id, paths.back());
  }
  http::Stream stream;
  stream.request.set_method("GET");
  auto& file_state = stream.create_handler_state<handlers::StaticFileState>();
  const handlers::HandlerContext context{cache, 0, Clock::now()};
  const auto look_up = [&](const files::CacheKey& key) {
    file_state.key = key;
    stream.path = key.text;
    while (handlers::StaticFileHandler().process_stream(stream, context) ==
           handlers::HandlerStatus::pending)
      run_jobs(cache, cache.take_jobs());
    cache.release(file_state.target_pin);
  };
  std::ranges::for_each(keys, look_up);
  std::ranges::shuffle(keys, std::minstd_rand(1));
  while (state.KeepRunningBatch(std::ssize(keys))) std::ranges::for_each(keys, look_up);
  if (file_state.selection.representation == nullptr) state.SkipWithError("the file was not found");
}
BENCHMARK(cache_hit)
    ->ArgNames({"files", "rules"})
    ->Args({1, 0})
    ->Args({1000, 0})
    ->Args({1000, 100})
    ->Args({10'000, 0});

}  // namespace
}  // namespace prws::test
