#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace prws::telemetry {

// One value for each thread, which other threads can iterate over. When a thread exits, the next
// new thread reuses its value unchanged, so that resizing a pool neither loses nor leaks values. A
// thread may use only one PerThread of each `Value` type at a time.
template <class Value>
class PerThread {
 public:
  // Locks the mutex only on a thread's first call. `arguments` construct the value if none can be
  // reused.
  Value& get_local(const auto&... arguments) {
    thread_local SlotLease lease;
    if (lease.owner != instance_id_) [[unlikely]] {
      lease.reset(acquire_slot(arguments...));
      lease.owner = instance_id_;
    }
    return lease.slot->value;
  }

  // `visitor` runs without the mutex, so it may block.
  void for_each(auto visitor) {
    std::unique_lock lock(mutex_);
    const auto slots = slots_;
    lock.unlock();
    for (const auto& slot : slots) visitor(slot->value);
  }

 private:
  struct alignas(64) Slot {
    explicit Slot(const auto&... arguments) : value(arguments...) {}
    Value value;
    std::atomic<bool> is_in_use = true;
  };

  struct SlotLease {
    ~SlotLease() { reset(nullptr); }
    void reset(std::shared_ptr<Slot> next) {
      if (slot) slot->is_in_use = false;
      slot = std::move(next);
    }
    std::shared_ptr<const int> owner;
    std::shared_ptr<Slot> slot;
  };

  std::shared_ptr<Slot> acquire_slot(const auto&... arguments) {
    const std::lock_guard lock(mutex_);
    for (const auto& slot : slots_) {
      if (!slot->is_in_use.exchange(true)) return slot;
    }
    return slots_.emplace_back(std::make_shared<Slot>(arguments...));
  }

  const std::shared_ptr<const int> instance_id_ = std::make_shared<int>();
  std::mutex mutex_;
  std::vector<std::shared_ptr<Slot>> slots_;
};

}  // namespace prws::telemetry
