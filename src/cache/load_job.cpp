// Loading an entry on a miss.

#include <thread>

#include "prws/cache/file_cache.hpp"
#include "prws/files/password_verdict.hpp"
#include "prws/telemetry/counters.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::cache {
namespace {

constexpr Duration unwatched_lifetime = 1s;
constexpr unsigned max_listing_attempts = 3;

// Beyond these, a request gets 503.
constexpr unsigned max_disk_loads = 16384;
constexpr unsigned max_password_checks = 64;

// Entries may use this much even if cache.max_bytes is lower, so that a very small cache does not
// limit the number of concurrent requests.
constexpr std::uint64_t min_entry_budget = 8 << 20;

}  // namespace

class FileCache::LoadJob final : public BlockingJob {
 public:
  struct Request {
    Entry* entry = nullptr;
    Entry* stale = nullptr;  // pinned until the load ends, because its bodies may be reused
    bool was_hot = false;
    bool has_expired = false;
    unsigned attempt = 1;
    std::uint64_t listing_bytes = 0;  // evicted for this attempt
  };

  LoadJob(Kind job_kind, FileCache& cache)
      : BlockingJob(job_kind),
        router_(cache.router_),
        context_{cache.watcher_, cache.memory_, cache.secret_files_, &cache.directory_cache_} {}

  // Queues `job`. It does not throw, so the caller can allocate first and change the cache after.
  static void start(std::unique_ptr<LoadJob> job, FileCache& cache, const Request& request) {
    const CacheUsage& usage = cache.table_.get_usage();
    files::LoadContext& context = job->context_;
    job->request_ = request;
    context.previous = request.stale != nullptr ? &request.stale->resource : nullptr;
    context.has_previous_expired = request.has_expired;
    context.may_keep_open = usage.descriptors < cache.limits_.descriptors + cache.max_pinned_files_;
    // A full cache soon evicts most new entries, so it watches only files that are loaded again.
    const bool is_filling =
        usage.bytes < cache.limits_.bytes / 2 && usage.entries < cache.limits_.entries / 2;
    context.should_watch_file =
        (is_filling || request.stale != nullptr) && cache.watcher_.can_watch_files();
    ++cache.get_job_count(job->kind);
    cache.jobs_.push(*job.release());
  }

  void execute(const files::DeviceGuard& enter_device) override {
    const files::CacheKey& key = request_.entry->key;
    context_.enter_device = enter_device;
    start_time_ = Clock::now();
    if (key.kind != files::CacheKey::Kind::password) {
      wait_for_evicted_memory();
      resource_ = files::load_resource(*router_, key, context_);
    } else if (kind == Kind::password) {
      resource_ = files::load_verdict(*router_, key, context_);
    } else {
      resource_ = files::renew_verdict(*router_, key, context_);
      needs_password_check_ = !resource_;
    }
  }

  bool try_cancel() override { return true; }

  std::vector<Waiter> complete(FileCache& cache, Instant now) override {
    --cache.get_job_count(kind);
    cache.listing_bytes_ -= std::exchange(request_.listing_bytes, 0);
    if (try_restart(cache)) return {};

    Entry& entry = *request_.entry;
    std::vector<Waiter> waiters = std::move(entry.waiters);
    entry.resource = resource_ ? std::move(*resource_) : files::Resource(cache.overloaded_);
    // A watched entry is current when its load ends, however long that waited for a writer.
    cache.set_deadlines(entry, entry.resource.dependencies.is_unwatched ? start_time_ : now);
    if (request_.stale != nullptr) {
      inherit_state(*request_.stale, entry);
      cache.table_.unpin(*request_.stale);
    }
    cache.table_.admit(entry, request_.was_hot);
    cache.needs_maintenance_ |= entry.descriptor_count > 0;
    cache.needs_cleanup_ = true;
    if (entry.resource.is_transient) cache.table_.retire(entry);
    cache.enforce_limits();
    return waiters;
  }

 private:
  // Evicted entries with descriptors are freed by a job that runs in parallel with this one.
  void wait_for_evicted_memory() const {
    const util::MemoryBudget& budget = *context_.memory.budget;
    const std::uint64_t limit = budget.get_limit() * files::fill_percent::body / 100;
    while (request_.listing_bytes > 0 && budget.get_used() + request_.listing_bytes > limit &&
           Clock::now() < start_time_ + 200ms) {
      std::this_thread::sleep_for(2ms);
    }
  }

  // Hashes a password whose file has changed, or evicts for a listing and builds it again.
  bool try_restart(FileCache& cache) {
    if (needs_password_check_) {
      if (cache.get_job_count(Kind::password) >= max_password_checks) return false;
      start(std::make_unique<LoadJob>(Kind::password, cache), cache, request_);
      return true;
    }
    if (!resource_ || resource_->required_bytes == 0) return false;
    const std::uint64_t max_bytes = cache.limits_.bytes * files::fill_percent::evict_above / 100;
    if (request_.attempt == max_listing_attempts || resource_->required_bytes > max_bytes) {
      static telemetry::LogRateLimiter log_limiter;
      telemetry::log_rate_limited(log_limiter, "503 for {}: {}", request_.entry->key.text,
                                  resource_->reason);
      return false;
    }
    if (request_.stale != nullptr) cache.table_.unpin(*std::exchange(request_.stale, nullptr));
    ++request_.attempt;
    request_.listing_bytes = resource_->required_bytes;
    cache.listing_bytes_ += request_.listing_bytes;
    cache.enforce_limits();
    cache.start_close();
    start(std::make_unique<LoadJob>(Kind::disk, cache), cache, request_);
    return true;
  }

  static void inherit_state(const Entry& stale, Entry& entry) {
    entry.use_count = std::max(entry.use_count, stale.use_count);
    if (entry.resource.is_compressible && stale.resource.is_compressible &&
        entry.resource.get_identity().get_entity_headers() ==
            stale.resource.get_identity().get_entity_headers()) {
      entry.compressed = stale.compressed;
    }
  }

  Request request_;
  std::shared_ptr<const routing::Router> router_;
  files::LoadContext context_;
  Instant start_time_;
  std::optional<files::Resource> resource_;  // empty if the job failed or was cancelled
  bool needs_password_check_ = false;
};

bool FileCache::can_add_entry(const files::CacheKey& key) {
  const auto is_within_limit = [&] {
    return memory_.budget->get_used() + Table::estimate_overhead(key) <=
           std::max(limits_.bytes, min_entry_budget);
  };
  if (is_within_limit()) return true;
  enforce_limits();
  return is_within_limit();
}

// Null if the load is rejected.
Entry* FileCache::start_load(const files::CacheKey& key, Entry* stale) {
  // An accepted password is renewed in the file stage, so wrong passwords cannot delay it.
  const bool is_renewal = stale != nullptr && stale->resource.password_file != nullptr;
  const bool needs_password_check = key.kind == files::CacheKey::Kind::password && !is_renewal;
  const auto kind = needs_password_check ? BlockingJob::Kind::password : BlockingJob::Kind::disk;
  if (!is_renewal) {
    if (get_job_count(kind) >= (needs_password_check ? max_password_checks : max_disk_loads) ||
        !can_add_entry(key)) {
      return nullptr;
    }
    if (stale != nullptr) stale = table_.find(key);  // it may just have been evicted
  }

  auto job = std::make_unique<LoadJob>(kind, *this);
  auto entry = std::make_unique<Entry>(key);
  LoadJob::Request request{entry.get(), stale};
  if (stale != nullptr) {
    telemetry::count(telemetry::Counter::cache_invalidations);
    request.was_hot = stale->state == Entry::State::main_queue;
    request.has_expired = is_unchanged(*stale);
    ++stale->pin_count;
    table_.retire(*stale);
  }
  telemetry::count(telemetry::Counter::cache_loads);
  entry->load_epoch = entry->valid_epoch = watcher_.get_epoch();
  table_.add(std::move(entry));
  update_reservation();
  LoadJob::start(std::move(job), *this, request);
  return request.entry;
}

void FileCache::set_deadlines(Entry& entry, Instant load_time) const {
  const files::Resource& resource = entry.resource;
  const bool has_file = !resource.file.empty();
  // Only a watch on the file itself reports a new hard link, and the next load adds one.
  const bool needs_file_watch = has_file && !resource.has_file_watch && watcher_.can_watch_files();
  if (resource.dependencies.is_unwatched || needs_file_watch) {
    entry.expires_at = load_time + unwatched_lifetime;
  } else {
    (has_file ? entry.recheck_at : entry.expires_at) = load_time + recheck_interval;
  }
  if (has_file) {
    const files::Body& body = *resource.get_identity().body;
    if (body.kind == files::Body::Kind::local_file && !body.is_growing &&
        body.size <= limits_.bytes / 4) {
      entry.snapshot_at = Instant::min();
    }
  }
  entry.update_next_deadline();
}

}  // namespace prws::cache
