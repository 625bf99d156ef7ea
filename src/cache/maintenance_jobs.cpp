// Jobs that release what evicted entries held.

#include "prws/cache/file_cache.hpp"

namespace prws::cache {

class FileCache::CloseJob final : public BlockingJob {
 public:
  explicit CloseJob(std::vector<std::unique_ptr<Entry>> entries)
      : BlockingJob(Kind::disk), entries_(std::move(entries)) {}

  void execute(const files::DeviceGuard& enter_device) override {
    for (; !entries_.empty(); entries_.pop_back()) {
      for (const auto& representation : entries_.back()->resource.representations) {
        if (representation && !representation->body->is_snapshot()) {
          enter_device(representation->body->version.device);
        }
      }
    }
  }

  std::vector<Waiter> complete(FileCache& cache, Instant /*now*/) override {
    cache.needs_cleanup_ = true;  // for the watches of these entries
    return {};
  }

 private:
  std::vector<std::unique_ptr<Entry>> entries_;
};

void FileCache::start_close() {
  if (table_.has_closable()) jobs_.push(*new CloseJob(table_.take_closable()));
}

// Closes cached directories, removes unused watches, and looks for replaced secrets.
class FileCache::CleanupJob final : public BlockingJob {
 public:
  explicit CleanupJob(FileCache& cache) : BlockingJob(Kind::disk), cache_(cache) {}

  void execute(const files::DeviceGuard& /*enter_device*/) override {
    cache_.directory_cache_.clear();
    cache_.watcher_.remove_unused_watches();
    cache_.secret_files_.refresh();
  }

  std::vector<Waiter> complete(FileCache& cache, Instant /*now*/) override {
    cache.is_cleanup_running_ = false;
    return {};
  }

 private:
  FileCache& cache_;
};

void FileCache::start_cleanup() {
  if (!needs_cleanup_ || is_cleanup_running_) return;
  jobs_.push(*new CleanupJob(*this));
  needs_cleanup_ = false;
  is_cleanup_running_ = true;
  freed_bytes_at_cleanup_ = table_.get_total_freed_bytes();
}

engine::Batch FileCache::take_jobs() {
  // A load must not use a cached directory that was already stale when its request arrived.
  if (!jobs_.empty()) process_file_events();
  // Jobs drain events too, so the epoch shows whether there were any.
  if (const files::FileWatcher::Epoch epoch = watcher_.get_epoch(); epoch != processed_epoch_) {
    processed_epoch_ = epoch;
    needs_maintenance_ |= table_.get_usage().descriptors > 0;
    needs_cleanup_ |= !secret_files_.is_empty();
  }
  start_trim_if_due();
  start_close();
  return std::move(jobs_);
}

}  // namespace prws::cache
