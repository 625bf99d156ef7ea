#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "prws/cache/blocking_job.hpp"

namespace prws::cache {

// Prevents a slow or hung mount from occupying every thread of a stage. A device may use three
// threads for each thread that no device uses: at most three quarters, and a second device three
// quarters of the rest. A job whose device is at that limit is deferred and restarted later. The
// device of "/" is not limited, because the program itself is on it. Thread-safe.
class DeviceConcurrencyLimiter {
 public:
  // Executes `job`, defers it, or cancels it if it was created before `cancel_before`. Returns it
  // unless it was deferred, and adds the deferred jobs that can now restart to `retries`.
  BlockingJob* execute(BlockingJob& job, unsigned thread_count, Instant cancel_before,
                       engine::Batch& retries);

  std::size_t get_deferred_count() const;

 private:
  struct Device {
    unsigned active_count = 0;
    std::multimap<Instant, std::unique_ptr<BlockingJob>> deferred_jobs;  // oldest first
  };
  class Permit;

  bool is_below_limit(const Device& device, unsigned thread_count) const;
  bool defer_job(BlockingJob& job, dev_t device_id);
  void resume_jobs(unsigned thread_count, engine::Batch& retries);

  const dev_t root_device_ = os::stat_file("/").value_or(os::FileInfo()).device;
  mutable std::mutex mutex_;
  std::map<dev_t, Device> devices_;
  unsigned active_count_ = 0;
};

}  // namespace prws::cache
