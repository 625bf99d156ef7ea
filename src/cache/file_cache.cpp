#include "prws/cache/file_cache.hpp"

#include "prws/telemetry/counters.hpp"

namespace prws::cache {
namespace {

using telemetry::Counter;
using State = Entry::State;

constexpr std::size_t rechecks_per_job = 256;
constexpr std::uint64_t min_shared_slab_size = 16 << 20;
constexpr Duration snapshot_retry_interval = 1s;

// A waiter that times out on a hung load stays in the list, and its descriptor number is reused.
void add_waiter(std::vector<Waiter>& waiters, Waiter waiter) {
  if (waiters.size() >= 64 && waiters.size() == waiters.capacity()) {
    std::ranges::sort(waiters);
    waiters.erase(std::ranges::unique(waiters).begin(), waiters.end());
    waiters.reserve(2 * waiters.size());
  }
  waiters.push_back(waiter);
}

}  // namespace

void FileCache::configure(const std::shared_ptr<const routing::Router>& router,
                          const CacheUsage& limits, unsigned max_pinned_files) {
  max_pinned_files_ = max_pinned_files;
  if (router == router_ && limits == limits_) return;
  if (std::exchange(router_, router) != router) {
    secret_files_.set_router(router);
    watcher_.invalidate_all();
  }
  needs_maintenance_ = true;
  set_limits(limits);
}

const files::Resource* FileCache::acquire_resource(Pin& pin, const files::CacheKey& key,
                                                   Waiter waiter, Instant now) {
  if (pin.entry == nullptr) return look_up(pin, key, waiter, now);
  Entry& entry = *pin.entry;
  if (entry.state == State::loading) return nullptr;
  // A load that started before a change must not answer a request that arrived after it. The next
  // load starts after this request, so a file that keeps changing cannot starve it.
  if (std::exchange(pin.is_waiting, false) && entry.load_epoch < pin.request_epoch &&
      !is_unchanged(entry)) {
    const files::FileWatcher::Epoch request_epoch = std::exchange(pin, {}).request_epoch;
    const files::Resource* resource = look_up(pin, entry.key, waiter, now);
    pin.request_epoch = request_epoch;
    table_.unpin(entry);
    return resource;
  }
  return &entry.resource;
}

const files::Resource* FileCache::look_up(Pin& pin, const files::CacheKey& key, Waiter waiter,
                                          Instant now) {
  Entry* entry = table_.find(key);
  if (entry != nullptr && entry->state != State::loading && is_unchanged(*entry) &&
      (now < entry->next_deadline || handle_deadlines(*entry, now))) [[likely]] {
    telemetry::count(Counter::cache_hits);
    if (entry->use_count < Entry::max_use_count) ++entry->use_count;
    ++entry->pin_count;
    pin.entry = entry;
    return &entry->resource;
  }

  telemetry::count(Counter::cache_misses);
  try {
    if (entry == nullptr || entry->state != State::loading) {
      entry = start_load(key, entry);
    } else {
      entry->use_count = 1;
    }
    if (entry == nullptr) return &overloaded_;
    add_waiter(entry->waiters, waiter);
  } catch (const std::bad_alloc&) {
    return &overloaded_;
  }
  ++entry->pin_count;
  pin = {entry, watcher_.get_epoch(), true};
  return nullptr;
}

bool FileCache::is_unchanged(Entry& entry) {
  const files::FileWatcher::Epoch epoch = watcher_.get_epoch();
  if (entry.valid_epoch == epoch) return true;
  if (watcher_.has_changed_since(entry.resource.dependencies.slots, entry.valid_epoch))
    return false;
  entry.valid_epoch = epoch;
  return true;
}

// Returns false if the entry has expired.
bool FileCache::handle_deadlines(Entry& entry, Instant now) {
  if (now >= entry.expires_at) return false;
  // inotify misses only stores through mmap and new mounts, so no request waits for a recheck.
  if (now >= entry.recheck_at) {
    pending_rechecks_.push_back(&entry);
    entry.recheck_at = Instant::max();
    ++entry.pin_count;
    if (pending_rechecks_.size() == rechecks_per_job) start_rechecks();
  }
  if (now >= entry.snapshot_at && !is_snapshot_running_) {
    entry.snapshot_at = now + snapshot_retry_interval;
    start_snapshot(entry, now);
  }
  entry.update_next_deadline();
  return true;
}

void FileCache::process_releases() {
  for (ReleaseQueue::Bundle bundle; releases_.pop(bundle);) {
    for (std::size_t i = 0; i < bundle.size; ++i) {
      bundle.entries[i]->table->unpin(*bundle.entries[i], bundle.counts[i]);
    }
  }
}

void FileCache::process_file_events() { watcher_.drain(); }

void FileCache::purge() {
  watcher_.invalidate_all();  // for the loads in progress
  table_.retire_if([](const Entry&) { return true; });
  enforce_limits();
}

// An open file keeps its mount busy, and its blocks allocated after it is deleted. So an entry that
// holds one is dropped when it becomes stale, not at the next request for it. So is a large
// snapshot.
void FileCache::run_maintenance(Instant now) {
  needs_maintenance_ = false;
  start_rechecks();
  table_.retire_descriptor_holders_if([&](Entry& entry) {
    const auto is_file_or_large = [](const auto& representation) {
      return representation && (!representation->body->is_snapshot() ||
                                representation->body->size > files::max_hashed_file_size);
    };
    if (std::ranges::none_of(entry.resource.representations, is_file_or_large)) return false;
    const bool is_unwatched = entry.resource.dependencies.is_unwatched;
    const bool is_stale = !is_unchanged(entry) || (is_unwatched && now > entry.expires_at + 1min);
    needs_maintenance_ |= is_unwatched && !is_stale;
    return is_stale;
  });
  enforce_limits();
  start_cleanup();
}

// One body keeps a whole slab allocated. When that wastes too much, the entries in shared slabs are
// dropped, and loaded again on demand.
void FileCache::drop_sparse_slabs() {
  const bool had_sparse_slabs =
      std::exchange(has_sparse_slabs_, memory_.slabs.get_unused_bytes() > limits_.bytes / 8);
  if (!has_sparse_slabs_ || had_sparse_slabs) return;
  const auto shares_slab = [](const auto& representation) {
    return representation && representation->body->extent &&
           representation->body->extent->shares_slab();
  };
  table_.retire_if([&](const Entry& entry) {
    return std::ranges::any_of(entry.resource.representations, shares_slab) ||
           std::ranges::any_of(entry.compressed, shares_slab);
  });
}

void FileCache::enforce_limits() {
  drop_sparse_slabs();
  table_.evict_passwords(limits_);
  CacheUsage limits = limits_;
  limits.bytes -= std::min(memory_.slabs.get_unused_bytes(), limits.bytes / 2);
  limits.bytes -= std::min(listing_bytes_ * 100 / files::fill_percent::evict_above, limits.bytes);
  table_.evict_entries(limits);
  update_reservation();

  const CacheUsage& usage = table_.get_usage();
  needs_maintenance_ |= usage.descriptors > limits.descriptors;
  needs_cleanup_ |= table_.get_total_freed_bytes() != freed_bytes_at_cleanup_;
  const std::uint64_t free_descriptors =
      limits.descriptors - std::min(usage.descriptors, limits.descriptors);
  directory_cache_.set_limit(free_descriptors / 4);
  // Shared slabs suit a cache that is far from evicting, and much larger than a huge page.
  const bool may_share_slabs = usage.bytes < limits.bytes / 3 && !has_sparse_slabs_ &&
                               limits.bytes >= 16 * os::huge_page_size;
  memory_.slabs.configure(free_descriptors > limits.descriptors / 4,
                          may_share_slabs ? std::max(min_shared_slab_size, limits.bytes / 64) : 0);
  publish_usage();
}

}  // namespace prws::cache
