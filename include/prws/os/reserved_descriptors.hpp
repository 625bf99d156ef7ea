#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "prws/os/file.hpp"

namespace prws::os {

// Placeholder descriptors that can be closed to make one available when the process is at its
// limit. Thread-safe.
class ReservedDescriptors {
 public:
  explicit ReservedDescriptors(std::size_t count) : count_(count) { refill(); }

  bool release_one() {
    const std::lock_guard lock(mutex_);
    if (descriptors_.empty()) return false;
    descriptors_.pop_back();
    needs_refill_ = true;
    return true;
  }

  void refill() {
    if (!needs_refill_) return;
    const std::lock_guard lock(mutex_);
    while (descriptors_.size() < count_) {
      Descriptor placeholder = open_placeholder();
      if (!placeholder) return;
      descriptors_.push_back(std::move(placeholder));
    }
    needs_refill_ = false;
  }

 private:
  const std::size_t count_;
  std::mutex mutex_;
  std::vector<Descriptor> descriptors_;
  std::atomic<bool> needs_refill_ = true;
};

}  // namespace prws::os
