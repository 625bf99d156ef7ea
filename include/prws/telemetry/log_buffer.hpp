#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "prws/os/mapping.hpp"
#include "prws/util/memory_budget.hpp"

namespace prws::telemetry {

// Log lines that wait to be written. The capacity grows on demand up to `max_size`, and is reserved
// in `budget`, which all buffers of one log share. Not thread-safe.
class LogBuffer {
 public:
  // Throws std::bad_alloc.
  LogBuffer(std::size_t max_size, util::MemoryBudget& budget);

  // Returns false if `line` exceeds `max_size`, the budget or the available memory.
  bool try_append(std::string_view line) {
    if (line.size() > memory_.size() - size_ && !try_grow(size_ + line.size())) return false;
    size_ += line.copy(memory_.data() + size_, line.size());
    return true;
  }

  std::string_view get_lines() const { return {memory_.data(), size_}; }

  // Also releases the capacity that a burst has added.
  void clear();

 private:
  bool try_grow(std::size_t min_capacity);

  const std::size_t max_size_;
  util::MemoryBudget& budget_;
  util::MemoryReservation reservation_;
  os::Mapping memory_;
  std::size_t size_ = 0;
};

// A double buffer between one appending thread and the writer thread. The thread that removes the
// pointer from `active_` owns that buffer. The appender owns it for one line and puts it back. The
// writer replaces it with the other buffer, and owns it until its next swap.
class ThreadLogBuffer {
 public:
  ThreadLogBuffer(std::size_t max_size, util::MemoryBudget* budget)
      : buffers_{LogBuffer(max_size, *budget), LogBuffer(max_size, *budget)} {}

  bool try_append(std::string_view line) {
    LogBuffer* buffer = active_.exchange(nullptr);
    const bool is_appended = buffer->try_append(line);
    active_ = buffer;
    return is_appended;
  }

  // Returns null while a line is being appended. The appender then notifies the writer again.
  LogBuffer* try_swap() {
    LogBuffer* filled = &buffers_[active_index_];
    if (!active_.compare_exchange_strong(filled, &buffers_[1 - active_index_])) return nullptr;
    active_index_ = 1 - active_index_;
    return filled;
  }

 private:
  std::array<LogBuffer, 2> buffers_;
  std::size_t active_index_ = 0;  // accessed only by the writer
  std::atomic<LogBuffer*> active_ = buffers_.data();
};

}  // namespace prws::telemetry
