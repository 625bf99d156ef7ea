#include "prws/telemetry/log_buffer.hpp"

#include <algorithm>
#include <bit>

namespace prws::telemetry {
namespace {

constexpr std::size_t min_log_capacity = 16 << 10;
constexpr std::size_t max_retained_log_capacity = 1 << 20;

}  // namespace

LogBuffer::LogBuffer(std::size_t max_size, util::MemoryBudget& budget)
    : max_size_(max_size), budget_(budget), memory_(std::min(min_log_capacity, max_size)) {
  reservation_.resize(budget_, memory_.size());
}

void LogBuffer::clear() {
  size_ = 0;
  // Retained capacity avoids page faults, but must leave the budget available to other threads.
  const std::size_t capacity = budget_.is_above(50) ? min_log_capacity : max_retained_log_capacity;
  if (capacity < memory_.size() && memory_.try_resize(capacity)) {
    reservation_.resize(budget_, capacity);
  }
}

bool LogBuffer::try_grow(std::size_t min_capacity) {
  const std::size_t capacity = std::min(std::bit_ceil(min_capacity), max_size_);
  if (capacity < min_capacity || !reservation_.try_resize(budget_, capacity)) return false;
  if (memory_.try_resize(capacity)) return true;
  reservation_.resize(budget_, memory_.size());
  return false;
}

}  // namespace prws::telemetry
