#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "prws/engine/stage_executor.hpp"
#include "prws/engine/timer.hpp"

namespace prws::engine {

enum class Handoff {
  carry,  // run to completion: a worker runs the next stage itself if a permit is free
  wake    // a stage runs only on its own threads
};

struct ThreadPoolConfig {
  unsigned threads = 1;
  unsigned max_threads = 0;  // if larger, a blocking stage grows up to it while tasks are queued
  int nice = 0;              // added to the nice value that the process started with

  bool operator==(const ThreadPoolConfig&) const = default;
};

struct StageStats {
  std::uint64_t batches = 0;
  std::uint64_t tasks = 0;
  Duration busy{};
  Duration waited{};  // time in the task pool, summed over the tasks
  std::uint64_t max_active_count = 0;
};

struct ThreadReport {
  std::string name;
  std::vector<StageStats> work;  // indexed by stage
};

struct StageReport {
  std::string name;
  unsigned threads = 0;
  bool is_auto_scaled = false;
  int nice = 0;
  std::size_t queued = 0;
  unsigned active_count = 0;
  std::uint64_t wake_ups = 0;
  StageStats work;                           // totals for this stage, on any thread
  std::vector<ThreadReport> thread_reports;  // the stage's own threads, including stopped ones
};

// Runs stages on thread pools, and routes each task to its next stage by its outcome. A task leaves
// the pipeline when a stage removes it from its batch. The engine does not know what the tasks are.
// Add all stages and routes first; the other methods are thread-safe.
class Engine {
 public:
  using ErrorCallback = std::function<void(std::string_view)>;

  // `on_error` receives errors from background resizing, which has no caller to throw to.
  Engine(
      TimerThread& timers, unsigned cores, ErrorCallback on_error = [](std::string_view) {});
  ~Engine();

  StageId add_stage(StageDefinition definition);
  void set_routes(const std::function<StageId(Outcome)>& route);

  // Returns after `pool_config` has taken effect. If a thread cannot start or its nice value cannot
  // be set, throws std::runtime_error and leaves the pool unchanged.
  void configure_pool(StageId stage, const ThreadPoolConfig& pool_config);
  void set_handoff(Handoff handoff) { handoff_ = handoff; }

  // Reserves capacity in the task pools, so that queueing `task_count` tasks allocates nothing.
  void reserve(std::size_t task_count);

  // Queues tasks from outside a stage.
  void submit(Batch batch);

  // Notifies a stage's workers that their event sources have work.
  void wake_one(StageId stage) const { executors_[stage].wake_one(); }
  void wake_all(StageId stage) const { executors_[stage].wake_all(); }

  // Stops all threads. Returns false if one is blocked; the engine must then not be destroyed.
  bool stop();

  // Returns the tasks that were still queued at `stop`.
  Batch take_queued_tasks();

  std::vector<StageReport> get_stage_reports() const;

 private:
  friend Worker;

  // The state of a blocking stage's pool size controller.
  struct ControllerState {
    ThreadPoolConfig pool_config{.threads = 0};
    std::optional<std::uint64_t> task_count_at_last_backlog;
    Instant last_busy_time;
  };

  static constexpr Duration control_interval = 5ms;

  StageId get_next_stage(Outcome outcome) const {
    return routes_[static_cast<std::size_t>(outcome)];
  }
  static void enqueue(StageExecutor& executor, Batch batch, Instant now);
  bool has_idle_core() const;

  void resize_pool(StageExecutor& executor, unsigned threads, int nice);
  void run_controller(StageExecutor& executor, Instant now);
  StageStats sum_stage_stats(StageId stage) const;

  TimerThread& timers_;
  const unsigned cores_;
  const int base_nice_;
  ErrorCallback on_error_;
  std::deque<StageExecutor> executors_;
  std::array<StageId, UINT8_MAX + 1> routes_{};
  std::atomic<Handoff> handoff_ = Handoff::carry;

  mutable std::mutex resize_mutex_;  // never locked by a worker
  std::vector<ControllerState> controller_states_;
};

}  // namespace prws::engine
