#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace prws::util {

// A limit on the memory of one kind of buffer. Thread-safe. It must outlive its reservations.
class MemoryBudget {
 public:
  void set_limit(std::uint64_t bytes) { limit_ = bytes; }
  std::uint64_t get_limit() const { return limit_; }
  std::uint64_t get_used() const { return used_; }

  // True if more than `percent` of the limit is reserved.
  bool is_above(unsigned percent) const { return used_ * 100 > limit_ * percent; }

 private:
  friend class MemoryReservation;

  std::atomic<std::uint64_t> limit_ = 0;
  std::atomic<std::uint64_t> used_ = 0;
};

// Bytes that count against a budget until this is destroyed. Reserve first, then allocate.
class MemoryReservation {
 public:
  MemoryReservation() = default;
  MemoryReservation(MemoryReservation&& other) noexcept
      : budget_(other.budget_), size_(std::exchange(other.size_, 0)) {}
  MemoryReservation& operator=(MemoryReservation other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~MemoryReservation() { release(); }

  // Fails, and changes nothing, if growing would take the budget above `max_percent` of its limit.
  bool try_resize(MemoryBudget& budget, std::uint64_t size, unsigned max_percent = 100) {
    const std::uint64_t old_size = size_;
    resize(budget, size);
    if (size <= old_size || !budget.is_above(max_percent)) return true;
    resize(budget, old_size);
    return false;
  }

  // Ignores the limit. Only for a small, fixed amount that a response needs to make progress.
  void resize(MemoryBudget& budget, std::uint64_t size) {
    budget_ = &budget;
    if (size != size_) budget.used_ += size - std::exchange(size_, size);
  }

  void release() {
    if (size_ != 0) budget_->used_ -= std::exchange(size_, 0);
  }

  std::uint64_t get_size() const { return size_; }

 private:
  MemoryBudget* budget_ = nullptr;
  std::uint64_t size_ = 0;
};

}  // namespace prws::util
