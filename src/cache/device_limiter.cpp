#include "prws/cache/device_limiter.hpp"

#include <sys/sysmacros.h>

#include "prws/telemetry/error_log.hpp"

namespace prws::cache {
namespace {

constexpr std::size_t max_deferred_jobs = 2048;  // for one device

struct DeviceBusy {
  dev_t device_id;
};

}  // namespace

// Counts one thread against the device that its job entered last.
class DeviceConcurrencyLimiter::Permit {
 public:
  Permit(DeviceConcurrencyLimiter& limiter, unsigned thread_count)
      : limiter_(limiter), thread_count_(thread_count) {}
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit() { release(); }

  void acquire(dev_t device_id) {
    if (device_id == limiter_.root_device_ || device_id == device_id_) return;
    release();
    const std::lock_guard lock(limiter_.mutex_);
    Device& device = limiter_.devices_[device_id];
    if (!limiter_.is_below_limit(device, thread_count_)) throw DeviceBusy{device_id};
    ++device.active_count;
    ++limiter_.active_count_;
    device_id_ = device_id;
  }

 private:
  void release() {
    if (device_id_ == limiter_.root_device_) return;
    const std::lock_guard lock(limiter_.mutex_);
    --limiter_.devices_[std::exchange(device_id_, limiter_.root_device_)].active_count;
    --limiter_.active_count_;
  }

  DeviceConcurrencyLimiter& limiter_;
  unsigned thread_count_;
  dev_t device_id_ = limiter_.root_device_;
};

BlockingJob* DeviceConcurrencyLimiter::execute(BlockingJob& job, unsigned thread_count,
                                               Instant cancel_before, engine::Batch& retries) {
  bool is_deferred = false;
  try {
    Permit permit(*this, thread_count);
    if (job.created_at < cancel_before && job.try_cancel()) {
      static telemetry::LogRateLimiter log_limiter(1);
      telemetry::log_rate_limited(log_limiter,
                                  "a load was cancelled after queueing for half of timeouts.disk");
    } else {
      execute_job(job, [&permit](dev_t device_id) { permit.acquire(device_id); });
    }
  } catch (const DeviceBusy& busy) {
    is_deferred = defer_job(job, busy.device_id);
  }
  resume_jobs(thread_count, retries);
  return is_deferred ? nullptr : &job;
}

std::size_t DeviceConcurrencyLimiter::get_deferred_count() const {
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (const auto& [device_id, device] : devices_) count += device.deferred_jobs.size();
  return count;
}

bool DeviceConcurrencyLimiter::is_below_limit(const Device& device, unsigned thread_count) const {
  return device.active_count == 0 ||
         device.active_count < 3 * (thread_count - std::min(active_count_, thread_count));
}

bool DeviceConcurrencyLimiter::defer_job(BlockingJob& job, dev_t device_id) try {
  const std::lock_guard lock(mutex_);
  Device& device = devices_[device_id];
  if (device.deferred_jobs.size() >= max_deferred_jobs && job.try_cancel()) {
    static telemetry::LogRateLimiter log_limiter(1);
    telemetry::log_rate_limited(log_limiter,
                                "device {}:{} has {} queued loads; rejecting further loads",
                                major(device_id), minor(device_id), max_deferred_jobs);
    return false;
  }
  device.deferred_jobs.emplace(job.created_at, &job);
  return true;
} catch (const std::bad_alloc&) {
  job.try_cancel();
  return false;
}

// Runs after every job, so a resumed job resumes the next one even if it enters no device.
void DeviceConcurrencyLimiter::resume_jobs(unsigned thread_count, engine::Batch& retries) {
  const std::lock_guard lock(mutex_);
  for (auto& [device_id, device] : devices_) {
    if (device.deferred_jobs.empty() || !is_below_limit(device, thread_count)) continue;
    retries.push(*device.deferred_jobs.extract(device.deferred_jobs.begin()).mapped().release());
  }
}

}  // namespace prws::cache
