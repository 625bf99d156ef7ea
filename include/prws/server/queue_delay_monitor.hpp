#pragma once

#include <atomic>

#include "prws/server/connection.hpp"

namespace prws::server {

// Detects that requests on open connections wait too long to be read. They wait in the kernel,
// where no task pool shows them, so the read stage takes samples. Thread-safe.
class QueueDelayMonitor {
 public:
  // For the owner of a connection that is about to be read.
  void sample_delay(const Connection& connection, Duration max_wait, Instant now);

  bool is_overloaded(Instant now) const { return now < overload_end_.load(); }

 private:
  std::atomic<Instant> next_sample_{};
  std::atomic<Instant> overload_end_{};
};

}  // namespace prws::server
