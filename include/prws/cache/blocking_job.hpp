#pragma once

#include <memory>
#include <vector>

#include "prws/cache/entry.hpp"
#include "prws/engine/task.hpp"
#include "prws/files/path_resolver.hpp"

namespace prws::cache {

class FileCache;

// Work that may block. It is allocated with `new`, executed in a blocking stage, and completed and
// deleted by the resource manager, unless it is a ConnectionJob.
class BlockingJob : public engine::Task {
 public:
  enum class Kind : std::uint8_t { disk, compression, password };

  explicit BlockingJob(Kind job_kind) : kind(job_kind) {}

  // Runs in a blocking stage. It must close any descriptor of which the job may be the last owner.
  // After `enter_device` has thrown, it is called again later. After std::bad_alloc, `try_cancel`
  // and `complete` are called.
  virtual void execute(const files::DeviceGuard& enter_device) = 0;

  // Makes the job fail without executing it. Returns false if it has to be executed.
  virtual bool try_cancel() { return false; }

  // Runs in the resource manager. Returns the connections to wake.
  virtual std::vector<Waiter> complete(FileCache& /*cache*/, Instant /*now*/) { return {}; }

  const Kind kind;
  const Instant created_at = Clock::now();
};

// Executes `job`. A failed allocation fails only this job.
void execute_job(BlockingJob& job, const files::DeviceGuard& enter_device);

// Executes and completes `jobs` on this thread, for a cache without a pipeline.
void run_jobs(FileCache& cache, engine::Batch jobs);

}  // namespace prws::cache
