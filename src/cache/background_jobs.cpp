// Jobs that a hit starts, and that no request waits for.

#include "prws/cache/file_cache.hpp"
#include "prws/files/snapshot.hpp"
#include "prws/telemetry/counters.hpp"

namespace prws::cache {
namespace {

// Limits the copying when the hot large files do not all fit.
constexpr Duration cold_eviction_interval = 1s;

}  // namespace

// Replaces an entry that is served from its descriptor by one with a snapshot of the same version.
class FileCache::SnapshotJob final : public BlockingJob {
 public:
  SnapshotJob(Entry& entry, files::CacheMemory& memory, unsigned max_percent)
      : BlockingJob(Kind::disk), entry_(entry), memory_(memory), max_percent_(max_percent) {}

  void execute(const files::DeviceGuard& enter_device) override {
    const files::Representation& identity = entry_.resource.get_identity();
    enter_device(identity.body->version.device);
    auto snapshot = files::create_snapshot(*identity.body, memory_, max_percent_);
    if (!snapshot) return;
    auto replacement = std::make_unique<Entry>(entry_.key);
    replacement->resource = entry_.resource;
    replacement->resource.representations[0] = std::make_shared<files::Representation>(
        std::move(snapshot), http::Coding::identity, identity.metadata);
    replacement_ = std::move(replacement);
  }

  bool try_cancel() override { return true; }

  std::vector<Waiter> complete(FileCache& cache, Instant now) override {
    cache.is_snapshot_running_ = false;
    if (replacement_ && entry_.state != Entry::State::retired) {
      Entry& replacement = *replacement_;
      replacement.load_epoch = entry_.load_epoch;
      replacement.valid_epoch = entry_.valid_epoch;
      replacement.expires_at = entry_.expires_at;
      replacement.recheck_at = now + recheck_interval;
      replacement.update_next_deadline();
      // A large snapshot has to be used again to stay, so that a scan evicts only its own files.
      if (max_percent_ != files::fill_percent::large_snapshot) {
        replacement.use_count = entry_.use_count;
      }
      cache.table_.retire(entry_);
      cache.table_.add(std::move(replacement_));
      cache.table_.admit(replacement, false);
    }
    cache.table_.unpin(entry_);
    cache.enforce_limits();
    return {};
  }

 private:
  Entry& entry_;
  files::CacheMemory& memory_;
  unsigned max_percent_;
  std::unique_ptr<Entry> replacement_;
};

void FileCache::start_snapshot(Entry& entry, Instant now) {
  const std::uint64_t size = entry.resource.get_identity().body->size;
  const unsigned max_percent =
      size <= limits_.bytes / 32 ? files::fill_percent::body : files::fill_percent::large_snapshot;
  const std::uint64_t max_bytes = limits_.bytes * max_percent / 100;
  if (size > max_bytes) return;
  if (memory_.budget->get_used() + size > max_bytes) {
    // The next attempt uses the memory that this frees.
    if (entry.use_count < Entry::max_use_count || now < next_cold_eviction_) return;
    next_cold_eviction_ = now + cold_eviction_interval;
    const std::uint64_t required_bytes = size + memory_.slabs.get_unused_bytes();
    ++entry.pin_count;
    table_.evict_cold_entries(max_bytes - std::min(required_bytes, max_bytes));
    --entry.pin_count;
    needs_maintenance_ = true;
    return;
  }
  auto* job = new (std::nothrow) SnapshotJob(entry, memory_, max_percent);
  if (job == nullptr) return;
  ++entry.pin_count;
  is_snapshot_running_ = true;
  jobs_.push(*job);
}

class FileCache::RecheckJob final : public BlockingJob {
 public:
  explicit RecheckJob(std::vector<Entry*> entries)
      : BlockingJob(Kind::disk), entries_(std::move(entries)) {}

  void execute(const files::DeviceGuard& enter_device) override {
    for (const Entry* entry : std::span(entries_).subspan(is_current_.size())) {
      const files::Body& body = *entry->resource.get_identity().body;
      enter_device(body.version.device);
      is_current_.push_back(files::is_current_version(body, entry->resource.file));
    }
  }

  std::vector<Waiter> complete(FileCache& cache, Instant now) override {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      Entry& entry = *entries_[i];
      entry.recheck_at = now + recheck_interval;
      entry.update_next_deadline();
      entry.attempted_codings &= ~std::exchange(entry.deferred_codings, 0);
      if (i >= is_current_.size() || !is_current_[i]) {
        telemetry::count(telemetry::Counter::cache_invalidations);
        cache.table_.retire(entry);
      }
      cache.table_.unpin(entry);
    }
    cache.enforce_limits();
    return {};
  }

 private:
  std::vector<Entry*> entries_;
  std::vector<bool> is_current_;
};

void FileCache::start_rechecks() {
  if (!pending_rechecks_.empty()) jobs_.push(*new RecheckJob(std::exchange(pending_rechecks_, {})));
}

}  // namespace prws::cache
