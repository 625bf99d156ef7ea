#pragma once

#include <atomic>
#include <memory>

#include "prws/engine/task.hpp"
#include "prws/os/clock.hpp"

namespace prws::engine {

// The lock-free input queue of a stage. Any thread may push and pop. Each pushed batch is one queue
// item.
class TaskPool {
 public:
  struct PopResult {
    Batch batch;
    Duration waited{};  // time in the queue, summed over the tasks
  };

  TaskPool();
  ~TaskPool();

  // `push` allocates only when the item count exceeds both the reserved count and its earlier
  // maximum.
  void reserve(std::size_t item_count);
  void push(Batch batch, Instant now);

  // Pops whole items until it has `min_task_count` tasks or the pool is empty.
  PopResult pop(std::size_t min_task_count, Instant now);

  // Incremented after the push, so a task that is counted here can be popped, unless another thread
  // pops it first.
  std::size_t get_depth() const { return static_cast<std::size_t>(std::max(depth_.load(), 0L)); }

 private:
  struct Queue;
  std::unique_ptr<Queue> queue_;
  std::size_t reserved_ = 0;
  std::atomic<long> depth_ = 0;
};

}  // namespace prws::engine
