#pragma once

#include <memory>

#include "prws/cache/entry_cache.hpp"
#include "prws/cache/release_queue.hpp"
#include "prws/files/directory_cache.hpp"
#include "prws/files/secret_files.hpp"
#include "prws/routing/router.hpp"

namespace prws::cache {

// The state of the resource manager. One thread at a time may use it, so a hit takes no lock. It
// never blocks: slow work becomes a BlockingJob, which the caller collects with `take_jobs`.
class FileCache final : public EntryCache {
 public:
  FileCache() : EntryCache(telemetry::Counter::cache_evictions) {}
  ~FileCache() { table_.clear(); }  // the entries refer to `watcher_`

  // A new router invalidates every entry. Responses may pin `max_pinned_files` open files beyond
  // `limits.descriptors`.
  void configure(const std::shared_ptr<const routing::Router>& router, const CacheUsage& limits,
                 unsigned max_pinned_files = 64);

  // Pins the resource for `key`. Returns null if it has to be loaded; `waiter` is then woken to
  // call again with the same pin. The key is read only on the first call with a pin.
  const files::Resource* acquire_resource(Pin& pin, const files::CacheKey& key, Waiter waiter,
                                          Instant now);

  // For the pins of both caches.
  void process_releases();
  void process_file_events();
  void purge();

  // Work that can be deferred for a second, but not until the next request.
  void run_maintenance(Instant now);
  bool needs_maintenance() const {
    return needs_maintenance_ || needs_cleanup_ || table_.has_retired() ||
           !pending_rechecks_.empty();
  }

  engine::Batch take_jobs();

  // These two are safe on any thread.
  ReleaseQueue& get_release_queue() { return releases_; }
  int get_watcher_fd() const { return watcher_.fd(); }

 private:
  class LoadJob;
  class RecheckJob;
  class SnapshotJob;
  class CloseJob;
  class CleanupJob;

  static constexpr Duration recheck_interval = 10s;

  const files::Resource* look_up(Pin& pin, const files::CacheKey& key, Waiter waiter, Instant now);
  bool is_unchanged(Entry& entry);
  bool handle_deadlines(Entry& entry, Instant now);
  bool can_add_entry(const files::CacheKey& key);
  Entry* start_load(const files::CacheKey& key, Entry* stale);
  void set_deadlines(Entry& entry, Instant load_time) const;
  void start_snapshot(Entry& entry, Instant now);
  void start_rechecks();
  void start_close();
  void start_cleanup();
  void enforce_limits() override;
  void drop_sparse_slabs();
  unsigned& get_job_count(BlockingJob::Kind kind) {
    return job_counts_[static_cast<std::size_t>(kind)];
  }

  files::FileWatcher watcher_;
  files::SecretFiles secret_files_{watcher_};
  files::DirectoryCache directory_cache_;
  ReleaseQueue releases_;
  std::shared_ptr<const routing::Router> router_;
  unsigned max_pinned_files_ = 0;

  std::array<unsigned, 3> job_counts_{};  // unfinished loads, by BlockingJob::Kind
  std::uint64_t listing_bytes_ = 0;       // kept free for listings that are being retried
  std::vector<Entry*> pending_rechecks_;
  files::FileWatcher::Epoch processed_epoch_ = 0;
  Instant next_cold_eviction_;
  bool needs_maintenance_ = false;
  bool needs_cleanup_ = false;
  bool is_cleanup_running_ = false;
  bool is_snapshot_running_ = false;
  bool has_sparse_slabs_ = false;
  std::uint64_t freed_bytes_at_cleanup_ = 0;
  const files::Resource overloaded_ = files::make_transient_error(
      http::Status::unavailable, "too many loads are in progress, or there is no memory for one");
};

}  // namespace prws::cache
