#pragma once

#include <memory>

#include "prws/files/slab_allocator.hpp"
#include "prws/os/clock.hpp"
#include "prws/util/memory_budget.hpp"

namespace prws::files {

// How much of the cache budget each kind of allocation may fill, in percent. Eviction keeps the
// cache at `evict_above`, and the last two percent are for the entries themselves.
namespace fill_percent {
constexpr unsigned large_snapshot = 75;
constexpr unsigned evict_above = 87;
constexpr unsigned body = 94;
constexpr unsigned small_body = 98;
}  // namespace fill_percent

// The memory that blocking jobs reserve from before they allocate. Thread-safe.
struct CacheMemory {
  // Waits for `size` bytes of `workspace`. False if they do not become available within `timeout`.
  bool reserve_workspace(util::MemoryReservation& reservation, std::uint64_t size,
                         Duration timeout);

  // cache.max_bytes. It is shared with the bodies, which may outlive the cache.
  const std::shared_ptr<util::MemoryBudget> budget = std::make_shared<util::MemoryBudget>();
  // For the state and output buffers of encoders and decoders.
  util::MemoryBudget workspace;
  SlabAllocator slabs;
};

}  // namespace prws::files
