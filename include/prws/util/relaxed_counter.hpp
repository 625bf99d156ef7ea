#pragma once

#include <atomic>
#include <cstdint>

namespace prws::util {

// A counter with one writer thread and any number of readers. An update needs no locked
// instruction.
class RelaxedCounter {
 public:
  std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) { set(get() + amount); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

}  // namespace prws::util
