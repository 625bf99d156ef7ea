#include "prws/engine/engine.hpp"

#include "prws/engine/worker.hpp"
#include "prws/util/assert.hpp"

namespace prws::engine {
namespace {

StageStats read_stage_stats(const Worker& worker, StageId stage) {
  const StageCounters& counters = worker.get_counters(stage);
  return {counters.batches.get(), counters.tasks.get(), counters.busy_ns.get() * 1ns,
          counters.waited_ns.get() * 1ns, counters.max_active_count.get()};
}

}  // namespace

Engine::Engine(TimerThread& timers, unsigned cores, ErrorCallback on_error)
    : timers_(timers),
      cores_(cores),
      base_nice_(os::get_nice(os::get_thread_id())),
      on_error_(std::move(on_error)) {}

Engine::~Engine() { stop(); }

StageId Engine::add_stage(StageDefinition definition) {
  PRWS_ASSERT(executors_.size() < max_stages && definition.stage != nullptr);
  StageExecutor& executor = executors_.emplace_back(std::move(definition), executors_.size());
  controller_states_.emplace_back();
  if (executor.kind == StageKind::blocking) {
    executor.controller =
        &timers_.add([this, &executor](Instant now) { run_controller(executor, now); });
  }
  return executor.id;
}

void Engine::set_routes(const std::function<StageId(Outcome)>& route) {
  for (std::size_t i = 0; i < routes_.size(); ++i) {
    routes_[i] = route(static_cast<Outcome>(i));
    PRWS_ASSERT(routes_[i] < executors_.size());
  }
}

void Engine::reserve(std::size_t task_count) {
  const std::lock_guard lock(resize_mutex_);
  for (StageExecutor& executor : executors_) {
    if (executor.kind == StageKind::non_blocking) executor.pool.reserve(task_count);
  }
}

void Engine::submit(Batch batch) {
  while (!batch.empty()) {
    Task& task = batch.pop();
    enqueue(executors_[get_next_stage(task.outcome)], Batch(task), Clock::now());
  }
}

void Engine::enqueue(StageExecutor& executor, Batch batch, Instant now) {
  if (executor.kind == StageKind::non_blocking) {
    executor.pool.push(std::move(batch), now);
  } else {
    while (!batch.empty()) executor.pool.push(batch.split(1), now);
    if (executor.pool.get_depth() + executor.limiter.get_active_count() > executor.threads) {
      executor.controller->schedule_by(now + control_interval);
    }
  }
  // If no permit is free, a permit holder finds the batch after it releases its permit.
  if (executor.limiter.has_free_permit()) executor.wake_one();
}

bool Engine::has_idle_core() const {
  unsigned awake_count = 0;
  for (const StageExecutor& executor : executors_) {
    if (executor.kind == StageKind::non_blocking) awake_count += executor.count_awake_workers();
  }
  return awake_count < cores_;
}

Batch Engine::take_queued_tasks() {
  Batch tasks;
  for (StageExecutor& executor : executors_)
    tasks.append(executor.pool.pop(SIZE_MAX, Clock::now()).batch);
  return tasks;
}

StageStats Engine::sum_stage_stats(StageId stage) const {
  StageStats sum;
  for (const StageExecutor& executor : executors_) {
    for (const auto& worker : executor.workers) {
      if (!worker) break;
      const StageStats work = read_stage_stats(*worker, stage);
      sum = {sum.batches + work.batches, sum.tasks + work.tasks, sum.busy + work.busy,
             sum.waited + work.waited, std::max(sum.max_active_count, work.max_active_count)};
    }
  }
  return sum;
}

std::vector<StageReport> Engine::get_stage_reports() const {
  const std::lock_guard lock(resize_mutex_);
  std::vector<StageReport> reports;
  for (const StageExecutor& executor : executors_) {
    const ThreadPoolConfig& pool_config = controller_states_[executor.id].pool_config;
    StageReport& report = reports.emplace_back();
    report.name = executor.name;
    report.threads = executor.threads;
    report.is_auto_scaled = pool_config.max_threads > pool_config.threads;
    report.nice = pool_config.nice;
    report.queued = executor.pool.get_depth() + executor.stage->get_deferred_count();
    report.active_count = executor.limiter.get_active_count();
    report.work = sum_stage_stats(executor.id);
    for (const auto& worker : executor.workers) {
      if (!worker) break;
      report.wake_ups += worker->get_wake_up_count();
      ThreadReport& thread = report.thread_reports.emplace_back();
      thread.name = worker->get_name();
      for (const StageExecutor& other : executors_)
        thread.work.push_back(read_stage_stats(*worker, other.id));
    }
  }
  return reports;
}

}  // namespace prws::engine
