// Runs whatever may block on a disk: loads, rechecks, reads of large files, and closes. The
// compress and auth stages are this code with their own pools and threads, so that one kind of slow
// job cannot delay another.

#include "prws/cache/device_limiter.hpp"
#include "prws/handlers/connection_job.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

class JobStage final : public engine::Stage {
 public:
  JobStage(Context context, engine::StageId id) : context_(context), id_(id) {}

  void run(engine::Batch& batch, Instant now) override {
    const engine::ThreadPoolConfig pool_config = context_.settings->stages[id_];
    const unsigned thread_count = std::max(pool_config.threads, pool_config.max_threads);
    // An overloaded disk would otherwise spend all its time on requests that have timed out.
    const Instant oldest_allowed = now - context_.settings->disk_timeout / 2;
    for (engine::Batch jobs = std::exchange(batch, {}); !jobs.empty();) {
      cache::BlockingJob* job = device_limiter_.execute(jobs.pop<cache::BlockingJob>(),
                                                        thread_count, oldest_allowed, batch);
      if (const auto* connection_job = dynamic_cast<handlers::ConnectionJob*>(job)) {
        if (connection_job->connection >= 0)
          context_.connections.wake_connections({&connection_job->connection, 1});
        delete job;
      } else if (job != nullptr) {
        job->outcome = Outcome::job_completed;
        batch.push(*job);
      }
    }
  }

  std::size_t get_deferred_count() const override { return device_limiter_.get_deferred_count(); }

 private:
  const Context context_;
  const engine::StageId id_;
  cache::DeviceConcurrencyLimiter device_limiter_;
};

}  // namespace

std::unique_ptr<engine::Stage> create_job_stage(Context context, engine::StageId id) {
  return std::make_unique<JobStage>(context, id);
}

}  // namespace prws::stages
