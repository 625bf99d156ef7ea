#include "prws/engine/object_pool.hpp"

#include <boost/lockfree/stack.hpp>

#include "prws/os/thread.hpp"

namespace prws::engine {

// A push first pops the existing chain and appends it, so a list holds more than one chain only
// after concurrent pushes.
struct alignas(64) ObjectPool::FreeList {
  Batch take() {
    Batch::Chain chain;
    return chains.pop(chain) ? Batch(chain) : Batch();
  }

  boost::lockfree::stack<Batch::Chain> chains{16};
};

ObjectPool::ObjectPool(std::function<std::unique_ptr<Task>()> create_task)
    : create_task_(std::move(create_task)),
      free_lists_(std::max(std::thread::hardware_concurrency(), 1U)),
      never_used_(std::make_unique<FreeList>()) {}

ObjectPool::~ObjectPool() {
  for (Batch all = acquire(get_available_count()); !all.empty();) delete &all.pop();
}

Batch ObjectPool::acquire(std::size_t count) {
  Batch taken;
  const std::size_t own_core = os::get_current_core();
  const std::size_t core_count = free_lists_.size();
  for (std::size_t list_index = 0; taken.size() < count && list_index <= core_count;) {
    FreeList& free_list =
        list_index < core_count ? free_lists_[(own_core + list_index) % core_count] : *never_used_;
    Batch found = free_list.take();
    if (found.empty()) ++list_index;
    taken.append(found.split(count - taken.size()));
    if (!found.empty()) free_list.chains.push(found.release());
  }
  available_ -= static_cast<long>(taken.size());
  return taken;
}

void ObjectPool::release(Batch batch) {
  push_tasks(std::move(batch), free_lists_[os::get_current_core() % free_lists_.size()]);
}

void ObjectPool::push_tasks(Batch batch, FreeList& free_list) {
  free_surplus(batch);
  if (batch.empty()) return;
  const auto count = static_cast<long>(batch.size());
  batch.append(free_list.take());
  free_list.chains.push(batch.release());
  available_ += count;
}

void ObjectPool::resize(std::size_t size) {
  if (size < size_) {
    surplus_ += size_ - size;
    size_ = size;
    release(acquire(surplus_));
  }
  for (; size_ < size; ++size_) push_tasks(Batch(*create_task_().release()), *never_used_);
}

void ObjectPool::free_surplus(Batch& batch) {
  for (std::size_t surplus = surplus_; surplus > 0 && !batch.empty();) {
    if (surplus_.compare_exchange_weak(surplus, surplus - 1)) {
      delete &batch.pop();
      --surplus;
    }
  }
}

}  // namespace prws::engine
