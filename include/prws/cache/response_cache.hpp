#pragma once

#include "prws/cache/entry_cache.hpp"
#include "prws/cache/fill.hpp"

namespace prws::cache {

// What selects a cached response, besides the request headers that Vary names.
struct ResponseKey {
  files::CacheKey url;
  std::uint64_t route_id = 0;  // an entry that another route has stored is dropped
};

inline files::CacheKey make_url_key(std::string_view url) {
  return {files::CacheKey::Kind::response, 0, url};
}

// The responses of upstreams. Only the resource manager may use it, except where noted, so a hit
// takes no lock. handlers::CachedRequest decides what each request does with its entry.
class ResponseCache final : public EntryCache {
 public:
  explicit ResponseCache(WakeFunction wake);

  void configure(std::uint64_t max_bytes, std::uint64_t max_entry_size) {
    max_body_size_ = std::min(max_entry_size, max_bytes / 16);
    if (max_bytes != limits_.bytes) set_limits({max_bytes, UINT64_MAX, 0});
  }
  std::uint64_t get_max_body_size() const { return max_body_size_; }

  // Pins the entry for a request with these header lines. It adds an empty one if there is none.
  ResponseEntry& acquire_entry(Pin& pin, const ResponseKey& key, std::string_view request_lines);

  // For a hit that sends the unencoded body. A popular one moves to a slab, for sendfile.
  void record_body_use(ResponseEntry& entry, Instant now) {
    if (now >= entry.snapshot_at && entry.use_count == Entry::max_use_count)
      move_to_slab(entry, now);
  }

  // The same entry, or null. It changes nothing.
  const ResponseEntry* find_entry(const ResponseKey& key, std::string_view request_lines);

  // Its writer must call `post_finished_fill` in the end. Only a shared fill can be joined.
  std::shared_ptr<Fill> create_fill(ResponseEntry& entry, bool is_shared, bool has_credentials);

  // Applies what is known of a fill to its entry. It may be called any number of times.
  void apply_fill(const std::shared_ptr<Fill>& fill, const Fill::Progress& progress, Instant now);

  // For any thread. They take effect before the next request is looked up.
  void post_finished_fill(std::shared_ptr<Fill> fill);
  void post_invalidation(std::string url);
  void process_posted_updates(Instant now) {
    if (has_posted_updates_.load(std::memory_order_acquire)) apply_posted_updates(now);
  }

  // `pattern` is a URL or, for every host, a target. Returns the number of cached URLs removed.
  std::size_t purge(std::string_view pattern, bool is_prefix);

  // Updates and released pins are processed only when the resource manager runs.
  bool needs_maintenance() const { return fill_count_ > 0 || table_.has_retired(); }
  void run_maintenance() { enforce_limits(); }

  engine::Batch take_jobs() {
    start_trim_if_due();
    return std::move(jobs_);
  }

 private:
  class MoveBodyJob;

  ResponseEntry* find_in_table(const files::CacheKey& key) const {
    return static_cast<ResponseEntry*>(table_.find(key));
  }
  files::CacheKey make_variant_key(const ResponseEntry& url_entry, std::string_view request_lines);
  ResponseEntry& use_entry(const files::CacheKey& key, std::uint64_t route_id);
  ResponseEntry& add_entry(std::unique_ptr<ResponseEntry> owner, bool is_hot);
  ResponseEntry& reset_entry(ResponseEntry& entry);
  void attach_fill(const std::shared_ptr<Fill>& fill, ResponseEntry& entry, bool is_shared);
  void detach_fill(Fill& fill);
  void move_fill_to_variant(const std::shared_ptr<Fill>& fill, const ResponseMetadata& metadata);
  void record_refusal(ResponseEntry& entry, const Fill& fill, std::string_view refusal);
  void store_response(ResponseEntry& previous, std::shared_ptr<const ResponseMetadata> metadata,
                      std::shared_ptr<const files::Representation> identity);
  void apply_posted_updates(Instant now);
  void enforce_limits() override;

  // src/cache/response_slabs.cpp
  static bool is_suited_to_slab(const ResponseEntry& entry);
  void move_to_slab(ResponseEntry& entry, Instant now);
  void configure_slabs();

  const WakeFunction wake_;
  std::uint64_t max_body_size_ = 0;
  std::uint64_t last_variant_scope_ = 0;
  std::size_t fill_count_ = 0;
  std::size_t move_count_ = 0;  // of MoveBodyJobs
  bool has_sparse_slabs_ = false;
  std::string variant_text_;  // of the last variant key

  std::mutex mutex_;  // for the posted updates
  std::vector<std::shared_ptr<Fill>> finished_fills_;
  std::vector<std::string> invalidated_urls_;
  std::atomic<bool> has_posted_updates_ = false;
};

}  // namespace prws::cache
