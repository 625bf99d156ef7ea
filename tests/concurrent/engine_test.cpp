// Tests of the engine and of races in parking. The engine has no timeouts, so a lost wake-up hangs
// the test.

#include "prws/engine/engine.hpp"

#include <gtest/gtest.h>

#include <random>

#include "../support.hpp"
#include "prws/engine/parking.hpp"
#include "prws/os/epoll.hpp"

namespace prws::engine {
namespace {

using test::spin_until;

// Stage n sets outcome n + 1, which is routed to stage n + 1.
struct FakeStage final : Stage {
  void run(Batch& batch, Instant /*now*/) override {
    if (on_run) on_run();
    for (Task& task : batch.as_range()) {
      task.outcome = static_cast<Outcome>(static_cast<int>(task.outcome) + 1);
    }
  }
  std::function<void()> on_run;
};

// Removes tasks from the pipeline, and counts them.
struct SinkStage final : Stage {
  explicit SinkStage(std::atomic<std::size_t>& counter) : task_count(counter) {}
  void run(Batch& batch, Instant /*now*/) override { task_count += batch.release().size; }
  std::atomic<std::size_t>& task_count;
};

// Sleeps in epoll_wait, and never has a task.
struct EpollEventSource final : EventSource {
  bool has_work() override { return false; }
  void wait(bool may_sleep) override { poller.wait(may_sleep ? os::no_timeout : Duration()); }
  void interrupt() override { poller.interrupt(); }
  Batch collect_tasks(Instant /*now*/) override { return {}; }
  os::Epoll poller;
};

struct EpollEventSourceFactory final : EventSourceFactory {
  std::unique_ptr<EventSource> create_event_source(unsigned /*worker*/) override {
    return std::make_unique<EpollEventSource>();
  }
};

struct TestPipeline {
  explicit TestPipeline(std::initializer_list<StageKind> kinds,
                        EventSourceFactory* source = nullptr, unsigned cores = 1)
      : engine(timers, cores) {
    for (const StageKind kind : kinds) {
      auto stage = std::make_unique<FakeStage>();
      stages.push_back(stage.get());
      engine.add_stage({"s" + std::to_string(stages.size()), kind, std::move(stage), source});
    }
    const StageId sink_id = engine.add_stage(
        {"sink", StageKind::non_blocking, std::make_unique<SinkStage>(finished_count)});
    engine.set_routes(
        [=](Outcome outcome) { return std::min(static_cast<StageId>(outcome), sink_id); });
    for (StageId id = 0; id <= sink_id; ++id) engine.configure_pool(id, {});
    timers.start();
  }
  ~TestPipeline() { timers.stop(); }

  Task& create_task(int stage) {
    Task& task = tasks.emplace_back();
    task.outcome = static_cast<Outcome>(stage);
    return task;
  }
  void submit(int stage = 0) { engine.submit(Batch(create_task(stage))); }
  void wait_for_all_tasks() {
    spin_until([&] { return finished_count == tasks.size(); });
  }
  std::uint64_t count_tasks_run(StageId thread_stage, StageId executed_stage) const {
    const std::vector<StageReport> reports = engine.get_stage_reports();
    std::uint64_t sum = 0;
    for (const ThreadReport& thread : reports[thread_stage].thread_reports) {
      sum += thread.work[executed_stage].tasks;
    }
    return sum;
  }

  std::deque<Task> tasks;
  std::atomic<std::size_t> finished_count = 0;
  std::vector<FakeStage*> stages;
  TimerThread timers;
  Engine engine;
};

// Blocks every thread that runs `stage` until `unblock` is called.
struct StageBlocker {
  explicit StageBlocker(FakeStage& stage) {
    stage.on_run = [this] {
      ++entered_count;
      is_unblocked.wait(false);
    };
  }
  void unblock() {
    is_unblocked = true;
    is_unblocked.notify_all();
  }
  std::atomic<int> entered_count = 0;
  std::atomic<bool> is_unblocked = false;
};

constexpr auto non_blocking = StageKind::non_blocking;
constexpr auto blocking = StageKind::blocking;

TEST(Parking, UnparkBetweenCheckAndSleepIsNotLost) {
  EpollEventSource epoll;
  for (EventSource* event_source : std::array<EventSource*, 2>{nullptr, &epoll}) {
    Parking parking;
    EXPECT_FALSE(parking.unpark(event_source));
    parking.park_unless(
        [&] {
          EXPECT_TRUE(parking.unpark(event_source));
          return false;
        },
        event_source);
    EXPECT_FALSE(parking.is_parked());
  }
}

TEST(Parking, NoWakeUpIsLostWhetherWorkersSleepOnAFutexOrInEpoll) {
  EpollEventSourceFactory epoll;
  for (EventSourceFactory* source : std::array<EventSourceFactory*, 2>{nullptr, &epoll}) {
    TestPipeline pipeline({non_blocking, non_blocking}, source);
    pipeline.engine.set_handoff(Handoff::wake);
    for (int i = 0; i < 10'000; ++i) {
      pipeline.submit();
      pipeline.wait_for_all_tasks();
    }
    EXPECT_EQ(pipeline.count_tasks_run(1, 1), 10'000);
  }
}

TEST(Parking, TasksQueuedWhileTheOnlyPermitIsHeldRunAfterRelease) {
  TestPipeline pipeline({non_blocking, non_blocking});
  StageBlocker blocker(*pipeline.stages[1]);
  pipeline.submit();
  spin_until([&] { return blocker.entered_count == 1; });
  for (std::size_t i = 0; i < 3 * max_batch_size; ++i) pipeline.submit(1);
  EXPECT_EQ(pipeline.engine.get_stage_reports()[1].queued, 3 * max_batch_size);
  blocker.unblock();
  pipeline.wait_for_all_tasks();
  EXPECT_LE(pipeline.count_tasks_run(0, 1), 1 + max_batch_size)
      << "the upstream worker runs at most one more batch";
  EXPECT_EQ(pipeline.engine.get_stage_reports()[1].work.max_active_count, 1);
}

TEST(Parking, ResizeConcurrentWithParkingLosesNoTask) {
  EpollEventSourceFactory epoll;
  TestPipeline pipeline({non_blocking, blocking, non_blocking}, &epoll);
  std::jthread resizer([&](const std::stop_token& stop) {
    for (std::minstd_rand random(1); !stop.stop_requested();) {
      pipeline.engine.configure_pool(static_cast<StageId>(random() % 3),
                                     {.threads = 1 + static_cast<unsigned>(random() % 4)});
    }
  });
  for (int i = 0; i < 3000; ++i) {
    pipeline.submit();
    if (i % 3 == 0) pipeline.wait_for_all_tasks();
  }
  pipeline.wait_for_all_tasks();
  EXPECT_EQ(pipeline.engine.get_stage_reports()[2].work.tasks, 3000);
}

TEST(Parking, StopConcurrentWithParkingStopsAllWorkers) {
  for (int i = 0; i < 300; ++i) {
    TestPipeline pipeline({non_blocking, blocking});
    pipeline.submit();
    pipeline.timers.stop();
    ASSERT_TRUE(pipeline.engine.stop());
    ASSERT_EQ(pipeline.engine.take_queued_tasks().size() + pipeline.finished_count, 1);
  }
}

TEST(Engine, RunsOnlyNonBlockingStagesInline) {
  TestPipeline pipeline({non_blocking, non_blocking, blocking, non_blocking});
  pipeline.submit();
  pipeline.wait_for_all_tasks();
  EXPECT_EQ(pipeline.count_tasks_run(0, 1), 1);
  EXPECT_EQ(pipeline.count_tasks_run(2, 2), 1);
  EXPECT_EQ(pipeline.count_tasks_run(2, 3), 1);
}

TEST(Engine, StageWithBacklogHandsOffToAnIdleCore) {
  TestPipeline pipeline({non_blocking, non_blocking}, nullptr, 8);
  StageBlocker blocker(*pipeline.stages[0]);
  pipeline.submit();
  spin_until([&] { return blocker.entered_count == 1; });
  for (std::size_t i = 0; i < 20 * max_batch_size; ++i) pipeline.submit();
  std::this_thread::sleep_for(20ms);  // for the other worker to park
  blocker.unblock();
  pipeline.wait_for_all_tasks();
  EXPECT_GT(pipeline.count_tasks_run(1, 1), 0);
}

TEST(Engine, ShrinkDoesNotWaitIndefinitelyForABlockedThread) {
  TestPipeline pipeline({blocking});
  pipeline.engine.configure_pool(0, {.threads = 2});
  StageBlocker blocker(*pipeline.stages[0]);
  for (int i = 0; i < 3; ++i) pipeline.submit();
  spin_until([&] { return blocker.entered_count == 2; });
  pipeline.engine.configure_pool(0, {.threads = 1});
  EXPECT_EQ(pipeline.engine.get_stage_reports()[0].threads, 1);
  blocker.unblock();
  pipeline.wait_for_all_tasks();
}

TEST(Engine, PoolsGrowWhileAShrinkWaitsForABlockedThread) {
  TestPipeline pipeline({blocking, blocking});
  pipeline.engine.configure_pool(0, {.threads = 2});
  pipeline.engine.configure_pool(1, {.threads = 1, .max_threads = 2});
  StageBlocker first_blocker(*pipeline.stages[0]);
  StageBlocker second_blocker(*pipeline.stages[1]);
  for (const int stage : {0, 0, 1}) pipeline.submit(stage);
  spin_until([&] { return first_blocker.entered_count == 2 && second_blocker.entered_count == 1; });

  std::atomic<bool> has_shrink_returned = false;
  const std::jthread shrinker([&] {
    pipeline.engine.configure_pool(0, {.threads = 1});
    has_shrink_returned = true;
  });
  spin_until([&] { return pipeline.engine.get_stage_reports()[0].threads == 1; });
  pipeline.submit(1);
  spin_until([&] { return second_blocker.entered_count == 2; });
  EXPECT_FALSE(has_shrink_returned);
  first_blocker.unblock();
  second_blocker.unblock();
  pipeline.wait_for_all_tasks();
}

TEST(Engine, BlockingStageGrowsUpToMaxThreads) {
  TestPipeline pipeline({blocking});
  pipeline.engine.configure_pool(0, {.threads = 1, .max_threads = 6});
  StageBlocker blocker(*pipeline.stages[0]);
  for (int i = 0; i < 20; ++i) pipeline.submit();
  spin_until([&] { return blocker.entered_count == 6; });
  EXPECT_EQ(pipeline.engine.get_stage_reports()[0].queued, 14);
  blocker.unblock();
  pipeline.wait_for_all_tasks();
  EXPECT_GT(pipeline.engine.get_stage_reports()[0].work.waited, Duration());
}

TEST(Engine, BlockingStageDoesNotGrowWhileCoresAreSaturated) {
  TestPipeline pipeline({blocking});
  pipeline.engine.configure_pool(0, {.threads = 1, .max_threads = 6});
  std::atomic<int> entered_count = 0;
  std::atomic<bool> is_done = false;
  pipeline.stages[0]->on_run = [&] {
    ++entered_count;
    while (!is_done.load(std::memory_order_relaxed)) std::this_thread::yield();
  };
  pipeline.submit();
  spin_until([&] { return entered_count == 1; });
  for (int i = 0; i < 20; ++i) pipeline.submit();
  std::this_thread::sleep_for(50ms);  // ten controller intervals
  EXPECT_EQ(pipeline.engine.get_stage_reports()[0].threads, 1);
  is_done = true;
  pipeline.wait_for_all_tasks();
}

TEST(Timer, FiresOnceByTheEarliestDeadline) {
  std::atomic<int> fired = 0;
  TimerThread timers;
  Timer& timer = timers.add([&](Instant) { ++fired; });
  timers.start();
  for (int i = 1; i <= 1000; ++i) {
    timer.schedule_by(Clock::now() + 1h);
    timer.schedule_by(Clock::now());
    spin_until([&] { return fired >= i; });
  }
  EXPECT_EQ(fired, 1000);
}

}  // namespace
}  // namespace prws::engine
