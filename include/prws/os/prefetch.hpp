#pragma once

#include <cstddef>

namespace prws::os {

// Starts to load these bytes into the CPU's cache. A loop of these over a batch waits for memory
// once, where the work itself would wait for each item in turn.
[[gnu::always_inline]] inline void prefetch_memory(const void* start, std::size_t size = 1) {
  constexpr std::size_t cache_line_size = 64;
  for (std::size_t offset = 0; offset < size; offset += cache_line_size)
    __builtin_prefetch(static_cast<const char*>(start) + offset);
}

}  // namespace prws::os
