#include "prws/files/cache_memory.hpp"

#include <thread>

namespace prws::files {

bool CacheMemory::reserve_workspace(util::MemoryReservation& reservation, std::uint64_t size,
                                    Duration timeout) {
  if (size > workspace.get_limit()) return false;
  const Instant deadline = Clock::now() + timeout;
  while (!reservation.try_resize(workspace, size)) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

}  // namespace prws::files
