#include "prws/engine/task_pool.hpp"

#include <boost/lockfree/queue.hpp>

namespace prws::engine {
namespace {

struct Item {
  Batch::Chain chain;
  Instant enqueue_time;
};

}  // namespace

struct TaskPool::Queue : boost::lockfree::queue<Item> {
  Queue() : queue(0) {}
};

TaskPool::TaskPool() : queue_(std::make_unique<Queue>()) {}
TaskPool::~TaskPool() = default;

void TaskPool::reserve(std::size_t item_count) {
  if (item_count > reserved_) queue_->reserve(item_count - std::exchange(reserved_, item_count));
}

void TaskPool::push(Batch batch, Instant now) {
  const Item item{batch.release(), now};
  queue_->push(item);
  depth_ += static_cast<long>(item.chain.size);
}

TaskPool::PopResult TaskPool::pop(std::size_t min_task_count, Instant now) {
  PopResult result;
  for (Item item; result.batch.size() < min_task_count && queue_->pop(item);) {
    result.waited += std::max(now - item.enqueue_time, Duration()) * item.chain.size;
    result.batch.append(Batch(item.chain));
  }
  if (!result.batch.empty()) depth_ -= static_cast<long>(result.batch.size());
  return result;
}

}  // namespace prws::engine
