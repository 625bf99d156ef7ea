#include "prws/cache/blocking_job.hpp"

#include "prws/telemetry/error_log.hpp"

namespace prws::cache {
namespace {

void log_allocation_failure() try {
  static telemetry::LogRateLimiter log_limiter(1);
  telemetry::log_rate_limited(log_limiter, "memory allocation failed in a blocking stage");
} catch (const std::bad_alloc&) {
  // The message needs memory too.
}

}  // namespace

void execute_job(BlockingJob& job, const files::DeviceGuard& enter_device) {
  try {
    job.execute(enter_device);
  } catch (const std::bad_alloc&) {
    job.try_cancel();
    log_allocation_failure();
  }
}

void run_jobs(FileCache& cache, engine::Batch jobs) {
  while (!jobs.empty()) {
    const std::unique_ptr<BlockingJob> job(&jobs.pop<BlockingJob>());
    execute_job(*job, files::allow_any_device);
    job->complete(cache, Clock::now());
  }
}

}  // namespace prws::cache
