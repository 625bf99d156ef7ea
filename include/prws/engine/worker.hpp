#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "prws/engine/parking.hpp"
#include "prws/engine/stage_executor.hpp"
#include "prws/util/relaxed_counter.hpp"

namespace prws::engine {

class Engine;

// The statistics of one thread in one stage.
struct StageCounters {
  util::RelaxedCounter batches, tasks, busy_ns, waited_ns, max_active_count;
};

// One thread of a stage's pool. The object outlives the thread, so that a pool that shrinks and
// grows again keeps its counters and event sources.
class Worker {
 public:
  Worker(Engine& engine, StageExecutor& home_stage, unsigned index);

  // Starts the thread, or cancels a stop request that it has not yet acknowledged. Throws
  // std::system_error.
  void start_thread();
  void request_stop();

  // Waits for the thread to exit after `request_stop`. A thread that is blocked in its stage exits
  // when the stage returns.
  void wait_for_stop(Instant deadline);

  // Returns false if the thread has not stopped. Calls must not overlap with `start_thread`.
  bool try_join();

  bool wake() { return parking_.unpark(event_source_.get()); }
  bool is_parked() const { return parking_.is_parked(); }

  const std::string& get_name() const { return name_; }
  os::ThreadId get_thread_id() const { return thread_id_; }
  const StageCounters& get_counters(StageId stage) const { return stage_counters_[stage]; }
  std::uint64_t get_wake_up_count() const { return wake_up_count_.get(); }

 private:
  enum State : std::uint32_t { stopped, starting, running, stopping };

  void run_loop();
  bool try_acknowledge_stop();
  void run_pipeline(Batch incoming);
  void run_stage(StageExecutor& executor);
  void run_with_permit(StageExecutor& executor, Batch batch, unsigned active_count);
  void route_batch(Batch batch);
  Batch take_pending_batch(const StageExecutor& executor);
  unsigned choose_sample_weight(std::size_t task_count);
  Instant get_time() const { return sample_weight_ != 0 ? now_ : Clock::now(); }
  bool can_run_inline(const StageExecutor& executor) const;

  Engine& engine_;
  StageExecutor& home_stage_;
  std::string name_;
  std::unique_ptr<EventSource> event_source_;
  std::thread thread_;
  os::ThreadId thread_id_ = 0;
  std::atomic<std::uint32_t> state_ = stopped;

  alignas(64) Parking parking_;
  Instant now_;  // the start of this pipeline run, or the end of its last stage if it is sampled
  unsigned sample_weight_ = 1;  // the number of runs that this run's timings represent
  unsigned single_task_run_count_ = 0;
  bool has_backlog_ = false;                       // the home stage has more tasks queued
  std::array<Batch, max_stages> pending_batches_;  // indexed by next stage
  unsigned pending_stage_mask_ = 0;                // one bit for each non-empty pending batch
  std::array<StageCounters, max_stages> stage_counters_;
  util::RelaxedCounter wake_up_count_;
};

}  // namespace prws::engine
