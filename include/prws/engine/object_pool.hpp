#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "prws/engine/task.hpp"

namespace prws::engine {

// A pool of preallocated tasks. Reuse is LIFO, so that a few tasks stay in the CPU cache and the
// pages of the others are never touched. For the same reason each core has its own free list, and
// uses the other lists only when its own is empty. `resize` needs external synchronization; the
// other methods are thread-safe.
class ObjectPool {
 public:
  explicit ObjectPool(std::function<std::unique_ptr<Task>()> create_task);
  ~ObjectPool();

  // Returns up to `count` tasks. It may return fewer than are available while another thread
  // accesses a free list.
  Batch acquire(std::size_t count);
  void release(Batch batch);

  // After a shrink, surplus tasks that are in use are freed when they are returned.
  void resize(std::size_t size);

  std::size_t size() const { return size_; }
  std::size_t get_available_count() const {
    return static_cast<std::size_t>(std::max(available_.load(), 0L));
  }

 private:
  struct FreeList;
  void push_tasks(Batch batch, FreeList& free_list);
  void free_surplus(Batch& batch);

  std::function<std::unique_ptr<Task>()> create_task_;
  std::vector<FreeList> free_lists_;      // indexed by core
  std::unique_ptr<FreeList> never_used_;  // used only when the other lists are empty
  std::atomic<std::size_t> size_ = 0;
  std::atomic<std::size_t> surplus_ = 0;
  std::atomic<long> available_ = 0;
};

}  // namespace prws::engine
