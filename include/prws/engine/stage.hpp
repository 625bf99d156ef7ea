#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "prws/engine/task.hpp"
#include "prws/os/clock.hpp"

namespace prws::engine {

constexpr std::size_t max_batch_size = 64;

// One step of the pipeline. `run` sets the outcome of each task in the batch. It may also add tasks
// to the batch, or remove and keep some. One thread for each permit may call it concurrently.
class Stage {
 public:
  virtual ~Stage() = default;
  virtual void run(Batch& batch, Instant now) = 0;

  // The number of tasks that the stage has deferred, which reports count as queued. Thread-safe.
  virtual std::size_t get_deferred_count() const { return 0; }
};

// Supplies one worker with tasks from outside the pipeline. The worker sleeps in `wait`. Only that
// worker calls these methods, except for `interrupt`.
class EventSource {
 public:
  virtual ~EventSource() = default;

  // True if there are tasks to collect that would not end a `wait`. The thread that makes this true
  // must call Engine::wake_one afterwards.
  virtual bool has_work() { return false; }

  // Waits for events if `may_sleep` is true, and otherwise only polls.
  virtual void wait(bool may_sleep) = 0;
  virtual void interrupt() = 0;

  // Returns the tasks for the events of the last `wait`, each with its outcome set.
  virtual Batch collect_tasks(Instant now) = 0;

  // Called when the worker's thread stops. A later thread may reuse this event source.
  virtual void on_thread_exit() {}
};

// Creates the event sources of a stage's workers.
class EventSourceFactory {
 public:
  virtual ~EventSourceFactory() = default;
  virtual std::unique_ptr<EventSource> create_event_source(unsigned worker_index) = 0;

  // After this call, the running workers are those with an index below `worker_count`.
  virtual void on_pool_resized(unsigned /*worker_count*/) {}
};

// A task that tells a stage to check for a change. It is in the pipeline at most once.
class Notification : public Task {
 public:
  explicit Notification(Outcome initial_outcome) { outcome = initial_outcome; }

  // Returns a batch with this task, or an empty batch if it is already scheduled.
  Batch try_schedule() { return is_scheduled_.exchange(true) ? Batch() : Batch(*this); }

  bool is_scheduled() const { return is_scheduled_; }

  // The stage calls this before it checks, so that a later change schedules the task again.
  void clear_pending() { is_scheduled_ = false; }

 private:
  std::atomic<bool> is_scheduled_ = false;
};

}  // namespace prws::engine
