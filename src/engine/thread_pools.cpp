// The Engine methods that start and stop threads.

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <system_error>

#include "prws/engine/engine.hpp"
#include "prws/engine/worker.hpp"
#include "prws/util/assert.hpp"

namespace prws::engine {
namespace {

constexpr Duration thread_exit_timeout = 500ms;
constexpr Duration shrink_delay = 2s;

// A task that takes longer than this is blocked. More threads help unless it waits for a core.
constexpr Duration slow_task_threshold = 500us;

bool are_cores_saturated(const StageExecutor& executor, unsigned cores) {
  const auto is_thread_runnable = [](const auto& worker) {
    return os::is_thread_runnable(worker->get_thread_id());
  };
  return std::ranges::count_if(std::span(executor.workers).first(executor.threads),
                               is_thread_runnable) >= cores;
}

std::vector<Worker*> list_workers(const StageExecutor& executor, unsigned first_index) {
  std::vector<Worker*> workers;
  for (const auto& worker : std::span(executor.workers).subspan(first_index)) {
    if (worker) workers.push_back(worker.get());
  }
  return workers;
}

void stop_workers_from(StageExecutor& executor, unsigned first) {
  for (const auto& worker : std::span(executor.workers).subspan(first)) {
    if (worker) worker->request_stop();
  }
}

void set_thread_count(StageExecutor& executor, unsigned threads) {
  const bool changed = executor.threads.exchange(threads) != threads;
  // Only its own threads run a blocking stage, so they are its concurrency limit. A thread that is
  // still blocked after a stop request must not withhold a permit from the others.
  executor.limiter.set_limit(executor.kind == StageKind::non_blocking ? threads : max_threads);
  if (changed && threads > 0 && executor.event_source_factory != nullptr)
    executor.event_source_factory->on_pool_resized(threads);
  stop_workers_from(executor, threads);
  executor.wake_all();
}

}  // namespace

void Engine::configure_pool(StageId stage, const ThreadPoolConfig& pool_config) {
  PRWS_ASSERT(stage < executors_.size());
  PRWS_ASSERT(pool_config.threads <= max_threads && pool_config.max_threads <= max_threads);
  std::unique_lock lock(resize_mutex_);
  StageExecutor& executor = executors_[stage];
  ThreadPoolConfig& current = controller_states_[stage].pool_config;
  if (pool_config == current) return;
  const unsigned previous_count = executor.threads;
  try {
    resize_pool(executor, pool_config.threads, pool_config.nice);
  } catch (const std::runtime_error&) {
    try {
      resize_pool(executor, previous_count, current.nice);
    } catch (const std::runtime_error&) {  // report the original error
    }
    throw;
  }
  current = pool_config;
  if (executor.controller != nullptr) executor.controller->schedule_by(Clock::now());

  // The timer thread needs the mutex to resize other pools, so wait without it.
  const std::vector<Worker*> workers = list_workers(executor, pool_config.threads);
  lock.unlock();
  const Instant deadline = Clock::now() + thread_exit_timeout;
  for (Worker* worker : workers) worker->wait_for_stop(deadline);
  lock.lock();
  for (Worker* worker : workers) worker->try_join();
}

void Engine::resize_pool(StageExecutor& executor, unsigned threads, int nice) {
  const int target_nice = std::clamp(base_nice_ + nice, -20, 19);
  try {
    for (unsigned index = 0; index < threads; ++index) {
      auto& worker = executor.workers[index];
      if (!worker) worker = std::make_unique<Worker>(*this, executor, index);
      worker->start_thread();
      if (os::get_nice(worker->get_thread_id()) == target_nice) continue;
      if (const int error = os::set_nice(worker->get_thread_id(), target_nice)) {
        throw std::system_error(error, std::generic_category(),
                                "lowering a nice value requires CAP_SYS_NICE or LimitNICE");
      }
    }
  } catch (const std::runtime_error& error) {
    stop_workers_from(executor, executor.threads);
    throw std::runtime_error(fmt::format("cannot resize stages.{}.threads to {}: {}", executor.name,
                                         threads, error.what()));
  }
  set_thread_count(executor, threads);
}

// Doubles a blocking stage's pool while tasks queue behind slow tasks, and halves it after
// `shrink_delay` of low use.
void Engine::run_controller(StageExecutor& executor, Instant now) {
  const std::lock_guard lock(resize_mutex_);
  ControllerState& state = controller_states_[executor.id];
  const ThreadPoolConfig& pool_config = state.pool_config;
  if (pool_config.max_threads <= pool_config.threads) return;

  const unsigned threads = executor.threads;
  const auto queued = static_cast<unsigned>(executor.pool.get_depth());
  const std::uint64_t tasks = sum_stage_stats(executor.id).tasks;
  const auto previous_task_count = std::exchange(state.task_count_at_last_backlog,
                                                 queued > 0 ? std::optional(tasks) : std::nullopt);
  if (queued > 0 || executor.limiter.get_active_count() > threads / 2) state.last_busy_time = now;

  unsigned target_count = threads;
  if (queued > 0 && previous_task_count &&
      (tasks - *previous_task_count) * slow_task_threshold < threads * control_interval &&
      !are_cores_saturated(executor, cores_)) {
    target_count = std::min(threads + std::min(threads, queued), pool_config.max_threads);
  } else if (now - state.last_busy_time >= shrink_delay) {
    target_count = std::max(threads / 2, pool_config.threads);
  }
  try {
    if (target_count != threads) resize_pool(executor, target_count, pool_config.nice);
  } catch (const std::runtime_error& error) {
    // The pool keeps its size. The next task that has to queue triggers another attempt.
    return on_error_(error.what());
  }

  if (queued > 0 && target_count < pool_config.max_threads) {
    executor.controller->schedule_by(now + control_interval);
  } else if (target_count > pool_config.threads) {
    executor.controller->schedule_by(now + shrink_delay / 4);
  }
}

bool Engine::stop() {
  const std::lock_guard lock(resize_mutex_);
  for (StageExecutor& executor : executors_) {
    controller_states_[executor.id] = {};
    set_thread_count(executor, 0);
  }
  const Instant deadline = Clock::now() + 2 * thread_exit_timeout;
  bool have_all_exited = true;
  for (const StageExecutor& executor : executors_) {
    for (Worker* worker : list_workers(executor, 0)) {
      worker->wait_for_stop(deadline);
      have_all_exited &= worker->try_join();
    }
  }
  return have_all_exited;
}

}  // namespace prws::engine
