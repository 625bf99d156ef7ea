#include "prws/engine/worker.hpp"

#include <fmt/format.h>

#include <bit>

#include "prws/engine/engine.hpp"
#include "prws/util/assert.hpp"

namespace prws::engine {

Worker::Worker(Engine& engine, StageExecutor& home_stage, unsigned index)
    : engine_(engine),
      home_stage_(home_stage),
      name_(fmt::format("prws-{}-{}", home_stage.name, index)),
      event_source_(home_stage.event_source_factory != nullptr
                        ? home_stage.event_source_factory->create_event_source(index)
                        : nullptr) {}

void Worker::start_thread() {
  std::uint32_t state = stopping;
  if (state_.compare_exchange_strong(state, running) || state == running) return;
  if (thread_.joinable()) thread_.join();
  state_ = starting;
  try {
    thread_ = os::start_thread(name_, [this] { run_loop(); });
  } catch (...) {
    state_ = stopped;
    throw;
  }
  while (state_ == starting) os::futex_wait(state_, starting);
}

void Worker::request_stop() {
  std::uint32_t state = running;
  if (state_.compare_exchange_strong(state, stopping)) wake();
}

void Worker::wait_for_stop(Instant deadline) {
  while (state_ == stopping && Clock::now() < deadline) os::futex_wait(state_, stopping, deadline);
}

bool Worker::try_join() {
  if (state_ != stopped) return false;
  if (thread_.joinable()) thread_.join();
  return true;
}

void Worker::run_loop() {
  thread_id_ = os::get_thread_id();
  state_ = running;
  os::futex_wake(state_);

  const auto has_work = [this] {
    return home_stage_.is_runnable() || state_ != running ||
           (event_source_ && event_source_->has_work());
  };
  while (!try_acknowledge_stop()) {
    if (parking_.park_unless(has_work, event_source_.get())) wake_up_count_.add();
    now_ = Clock::now();
    Batch incoming = event_source_ ? event_source_->collect_tasks(now_) : Batch();
    has_backlog_ = incoming.size() >= max_batch_size / 2;
    run_pipeline(std::move(incoming));
  }

  PRWS_ASSERT(pending_stage_mask_ == 0);
  if (event_source_) event_source_->on_thread_exit();
  // This worker may have consumed a wake-up for work that it will not run.
  home_stage_.wake_all();
  os::futex_wake(state_);
}

bool Worker::try_acknowledge_stop() {
  std::uint32_t state = stopping;
  return state_ == stopping && state_.compare_exchange_strong(state, stopped);
}

// One pipeline run: the home stage, then each following stage that has a free permit. It terminates
// because every cycle in the routes passes through a blocking stage, which is never run inline.
void Worker::run_pipeline(Batch incoming) {
  sample_weight_ = choose_sample_weight(incoming.size());
  route_batch(std::move(incoming));
  run_stage(home_stage_);
  while (pending_stage_mask_ != 0) {
    StageExecutor& next = engine_.executors_[std::countr_zero(pending_stage_mask_)];
    if (can_run_inline(next)) {
      run_stage(next);
    } else {
      Engine::enqueue(next, take_pending_batch(next), get_time());
    }
  }
}

// For a single request, reading the clock after each stage is over 1% of the cost. So only one in
// `sampling_period` such runs is timed, and it is weighted accordingly.
unsigned Worker::choose_sample_weight(std::size_t task_count) {
  constexpr unsigned sampling_period = 7;
  if (task_count != 1) return 1;
  return ++single_task_run_count_ % sampling_period == 0 ? sampling_period : 0;
}

bool Worker::can_run_inline(const StageExecutor& executor) const {
  if (executor.kind == StageKind::blocking || engine_.handoff_ == Handoff::wake) return false;
  if (!has_backlog_ || home_stage_.threads >= engine_.cores_) return true;
  // The home stage has a backlog and too few threads to use every core. Leave the batch to a worker
  // of the next stage that is already awake, or that can be woken on an idle core.
  const unsigned awake_count = executor.count_awake_workers();
  return awake_count <= executor.limiter.get_active_count() &&
         !(awake_count < executor.threads && engine_.has_idle_core());
}

// Runs the pending batch for the stage, then at most one batch from its task pool.
void Worker::run_stage(StageExecutor& executor) {
  if (Batch batch = take_pending_batch(executor); !batch.empty()) {
    const unsigned active_count = executor.limiter.try_acquire();
    if (active_count == 0) return Engine::enqueue(executor, std::move(batch), get_time());
    run_with_permit(executor, std::move(batch), active_count);
  }
  if (executor.pool.get_depth() == 0) return;

  if (const unsigned active_count = executor.limiter.try_acquire()) {
    const bool is_blocking = executor.kind == StageKind::blocking;
    auto [batch, waited] = executor.pool.pop(is_blocking ? 1 : max_batch_size, now_);
    stage_counters_[executor.id].waited_ns.add(waited / 1ns);
    if (executor.is_runnable()) executor.wake_one();
    run_with_permit(executor, std::move(batch), active_count);
  }
  if (!executor.is_runnable()) return;
  has_backlog_ |= &executor == &home_stage_;
  executor.wake_one();
}

void Worker::run_with_permit(StageExecutor& executor, Batch batch, unsigned active_count) {
  if (batch.empty()) return executor.limiter.release();
  StageCounters& counters = stage_counters_[executor.id];
  counters.batches.add();
  counters.tasks.add(batch.size());
  if (active_count > counters.max_active_count.get()) counters.max_active_count.set(active_count);

  executor.stage->run(batch, now_);
  executor.limiter.release();

  if (batch.size() > 1) sample_weight_ = 1;  // one task has produced several
  if (sample_weight_ != 0) {
    const Instant start_time = std::exchange(now_, Clock::now());
    counters.busy_ns.add(sample_weight_ * (now_ - start_time) / 1ns);
  }
  route_batch(std::move(batch));
}

void Worker::route_batch(Batch batch) {
  while (!batch.empty()) {
    const StageId next = engine_.get_next_stage((*batch.as_range()).outcome);
    pending_batches_[next].append(batch.split_same_outcome());
    pending_stage_mask_ |= 1U << next;
  }
}

Batch Worker::take_pending_batch(const StageExecutor& executor) {
  pending_stage_mask_ &= ~(1U << executor.id);
  return std::move(pending_batches_[executor.id]);
}

}  // namespace prws::engine
