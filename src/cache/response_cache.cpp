#include "prws/cache/response_cache.hpp"

#include "prws/cache/response_url.hpp"

namespace prws::cache {
namespace {

ResponseEntry* get_fill_entry(const Fill& fill) {
  return static_cast<ResponseEntry*>(fill.pin.entry);
}

// A URL contains no line break, and a variant's values follow one.
std::string_view get_entry_url(const Entry& entry) {
  return entry.key.text.substr(0, entry.key.text.find('\n'));
}

// These say that one request was malformed or unlucky, and nothing about its URL.
bool is_transient_error(http::Status status) {
  using enum http::Status;
  return http::is_upstream_error(status) ||
         std::ranges::count(
             std::array{bad_request, request_timeout, too_many_requests, head_too_large}, status) >
             0;
}

// A transient error leaves the entry as it is, unless the error is itself cacheable and
// stale-if-error does not apply.
bool should_ignore_result(const ResponseEntry& entry, const Fill::Progress& progress, Instant now) {
  if (progress.state == Fill::State::failed && progress.refusal.empty()) return true;
  if (progress.is_revalidated || !is_transient_error(progress.metadata->status)) return false;
  return !progress.refusal.empty() ||
         (entry.metadata && entry.metadata->freshness.is_usable_after_error({}, now));
}

// True for the entry of a URL, not of a variant, that has a response or variants.
bool is_cached_url(const ResponseEntry& entry) {
  return entry.key.scope == 0 && (entry.metadata || entry.variant_scope != 0);
}

}  // namespace

std::uint64_t ResponseEntry::get_extra_bytes() const {
  constexpr std::size_t allocator_overhead = 128;
  const std::size_t own_size = sizeof(ResponseEntry) - sizeof(Entry) + vary.capacity();
  if (!metadata) return own_size;
  return own_size + sizeof(ResponseMetadata) + allocator_overhead +
         metadata->header_lines.capacity() + metadata->upstream_lines.capacity() +
         metadata->vary.capacity() + metadata->variant.capacity() +
         resource.get_identity().get_entity_headers().size();
}

ResponseCache::ResponseCache(WakeFunction wake)
    : EntryCache(telemetry::Counter::response_cache_evictions), wake_(std::move(wake)) {}

files::CacheKey ResponseCache::make_variant_key(const ResponseEntry& url_entry,
                                                std::string_view request_lines) {
  variant_text_ = url_entry.key.text;
  http::append_variant(variant_text_, url_entry.vary, request_lines);
  return {files::CacheKey::Kind::response, url_entry.variant_scope, variant_text_};
}

ResponseEntry& ResponseCache::acquire_entry(Pin& pin, const ResponseKey& key,
                                            std::string_view request_lines) {
  const std::uint64_t previous_count = table_.get_usage().entries;
  ResponseEntry* entry = &use_entry(key.url, key.route_id);
  if (entry->variant_scope != 0)
    entry = &use_entry(make_variant_key(*entry, request_lines), key.route_id);
  ++entry->pin_count;
  pin.entry = entry;
  if (table_.get_usage().entries != previous_count) enforce_limits();
  return *entry;
}

const ResponseEntry* ResponseCache::find_entry(const ResponseKey& key,
                                               std::string_view request_lines) {
  const ResponseEntry* entry = find_in_table(key.url);
  if (entry == nullptr || entry->route_id != key.route_id) return nullptr;
  return entry->variant_scope != 0 ? find_in_table(make_variant_key(*entry, request_lines)) : entry;
}

ResponseEntry& ResponseCache::use_entry(const files::CacheKey& key, std::uint64_t route_id) {
  ResponseEntry* entry = find_in_table(key);
  if (entry != nullptr && entry->route_id == route_id) [[likely]] {
    if (entry->use_count < Entry::max_use_count) ++entry->use_count;
    return *entry;
  }
  if (entry != nullptr) table_.retire(*entry);
  return add_entry(std::make_unique<ResponseEntry>(key, route_id), false);
}

ResponseEntry& ResponseCache::add_entry(std::unique_ptr<ResponseEntry> owner, bool is_hot) {
  ResponseEntry& entry = *owner;
  table_.add(std::move(owner));
  table_.admit(entry, is_hot);
  return entry;
}

// Returns an entry with the same key and use count, and no response. Responses in progress may
// still read a stored one, so that entry is replaced, which also ends the claims of its fills.
ResponseEntry& ResponseCache::reset_entry(ResponseEntry& entry) {
  if (!entry.metadata) {
    entry.variant_scope = 0;
    entry.vary.clear();
    entry.bypass = ResponseEntry::Bypass::none;
    entry.is_known_storable = false;
    return entry;
  }
  auto replacement = std::make_unique<ResponseEntry>(entry.key, entry.route_id);
  replacement->use_count = entry.use_count;
  const bool is_hot = entry.state == Entry::State::main_queue;
  table_.retire(entry);
  return add_entry(std::move(replacement), is_hot);
}

std::shared_ptr<Fill> ResponseCache::create_fill(ResponseEntry& entry, bool is_shared,
                                                 bool has_credentials) {
  auto fill = std::make_shared<Fill>(memory_, wake_, max_body_size_);
  fill->has_credentials = has_credentials;
  attach_fill(fill, entry, is_shared);
  return fill;
}

void ResponseCache::attach_fill(const std::shared_ptr<Fill>& fill, ResponseEntry& entry,
                                bool is_shared) {
  ++fill_count_;
  ++entry.pin_count;
  fill->pin.entry = &entry;
  fill->replaces_response = entry.metadata != nullptr;
  if (is_shared && !entry.fill) entry.fill = fill;
}

void ResponseCache::detach_fill(Fill& fill) {
  --fill_count_;
  if (ResponseEntry& entry = *get_fill_entry(fill); entry.fill.get() == &fill) entry.fill.reset();
  release(fill.pin);
}

// A purge, an invalidation or another fill's response discards the fill.
void ResponseCache::apply_fill(const std::shared_ptr<Fill>& fill, const Fill::Progress& progress,
                               Instant now) {
  ResponseEntry* entry = get_fill_entry(*fill);
  if (entry == nullptr || (progress.state == Fill::State::running && !progress.metadata)) return;
  entry->has_timed_out = progress.failure_status == http::Status::gateway_timeout;
  const bool is_superseded =
      entry->state == Entry::State::retired || (entry->metadata && !fill->replaces_response);
  if (is_superseded || should_ignore_result(*entry, progress, now)) return detach_fill(*fill);

  if (!progress.refusal.empty()) {
    record_refusal(*entry, *fill, progress.refusal);
    detach_fill(*fill);
  } else {
    move_fill_to_variant(fill, *progress.metadata);
    if (fill->pin.entry != nullptr && progress.identity) {
      telemetry::count(telemetry::Counter::response_cache_stores);
      store_response(*get_fill_entry(*fill), progress.metadata, progress.identity);
      detach_fill(*fill);
    }
  }
  enforce_limits();
}

// A fill starts at the entry that its request found. Only the response says where it belongs.
void ResponseCache::move_fill_to_variant(const std::shared_ptr<Fill>& fill,
                                         const ResponseMetadata& metadata) {
  ResponseEntry& current = *get_fill_entry(*fill);
  ResponseEntry* target = find_in_table(make_url_key(get_entry_url(current)));
  const bool is_invalidated =
      target != &current && (target == nullptr || target->variant_scope != current.key.scope);
  if (is_invalidated) return detach_fill(*fill);

  if (target->vary != metadata.vary) {
    target = &reset_entry(*target);
    target->vary = metadata.vary;
    if (!metadata.vary.empty()) target->variant_scope = ++last_variant_scope_;
    table_.update_usage(*target);
  }
  if (target->variant_scope != 0) {
    variant_text_.assign(target->key.text).append(metadata.variant);
    const files::CacheKey key(files::CacheKey::Kind::response, target->variant_scope,
                              variant_text_);
    if (key == current.key) return;
    target = &use_entry(key, current.route_id);
  }
  if (target == &current) return;
  detach_fill(*fill);
  attach_fill(fill, *target, true);
}

// What a user with credentials gets says nothing about what the others get.
void ResponseCache::record_refusal(ResponseEntry& entry, const Fill& fill,
                                   std::string_view refusal) {
  if (entry.variant_scope != 0) return;
  ResponseEntry& target = fill.has_credentials ? entry : reset_entry(entry);
  if (target.bypass == ResponseEntry::Bypass::all && !target.is_known_storable) return;
  target.is_known_storable = false;
  target.bypass =
      fill.has_credentials ? ResponseEntry::Bypass::with_credentials : ResponseEntry::Bypass::all;
  target.refusal = refusal;
}

// `previous` must be pinned.
void ResponseCache::store_response(ResponseEntry& previous,
                                   std::shared_ptr<const ResponseMetadata> metadata,
                                   std::shared_ptr<const files::Representation> identity) {
  ResponseEntry& entry = reset_entry(previous);
  const auto& previous_identity = previous.resource.representations[0];
  if (previous_identity && previous_identity->body->hash == identity->body->hash &&
      previous_identity->metadata == identity->metadata && metadata->is_compressible) {
    entry.compressed = previous.compressed;
    if (previous_identity == identity)
      entry.attempted_codings = previous.attempted_codings & ~previous.deferred_codings;
  }
  const std::uint64_t size = identity->body->size;
  entry.resource.is_compressible = metadata->is_compressible && size >= http::min_compressed_size &&
                                   size <= files::max_hashed_file_size;
  entry.metadata = std::move(metadata);
  entry.resource.representations[0] = std::move(identity);
  if (is_suited_to_slab(entry)) entry.snapshot_at = Instant::min();
  table_.update_usage(entry);
}

void ResponseCache::post_finished_fill(std::shared_ptr<Fill> fill) {
  const std::lock_guard lock(mutex_);
  finished_fills_.push_back(std::move(fill));
  has_posted_updates_ = true;
}

void ResponseCache::post_invalidation(std::string url) {
  const std::lock_guard lock(mutex_);
  invalidated_urls_.push_back(std::move(url));
  has_posted_updates_ = true;
}

void ResponseCache::apply_posted_updates(Instant now) {
  std::unique_lock lock(mutex_);
  has_posted_updates_ = false;
  const std::vector<std::shared_ptr<Fill>> fills = std::exchange(finished_fills_, {});
  const std::vector<std::string> urls = std::exchange(invalidated_urls_, {});
  lock.unlock();
  for (const std::shared_ptr<Fill>& fill : fills) apply_fill(fill, fill->get_progress(), now);
  for (const std::string& url : urls) {
    ResponseEntry* entry = find_in_table(make_url_key(url));
    if (entry == nullptr) continue;
    if (is_cached_url(*entry)) telemetry::count(telemetry::Counter::response_cache_invalidations);
    table_.retire(*entry);
  }
  enforce_limits();
}

// Variants are not counted, and need not be found: they are unreachable without their URL's entry.
std::size_t ResponseCache::purge(std::string_view pattern, bool is_prefix) {
  std::size_t url_count = 0;
  const auto matches_pattern = [&](const Entry& base) {
    const auto& entry = static_cast<const ResponseEntry&>(base);
    std::string_view url = get_entry_url(entry);
    if (pattern.starts_with('/')) url.remove_prefix(get_url_origin(url).size());
    const bool is_match = is_prefix ? url.starts_with(pattern) : url == pattern;
    if (is_match && is_cached_url(entry)) ++url_count;
    return is_match;
  };
  if (is_prefix || pattern.starts_with('/')) {
    table_.retire_if(matches_pattern);
  } else if (Entry* entry = table_.find(make_url_key(pattern));
             entry != nullptr && matches_pattern(*entry)) {
    table_.retire(*entry);
  }
  enforce_limits();
  telemetry::count(telemetry::Counter::response_cache_invalidations, url_count);
  return url_count;
}

void ResponseCache::enforce_limits() {
  configure_slabs();
  CacheUsage limits = limits_;
  limits.bytes -= std::min(memory_.slabs.get_unused_bytes(), limits.bytes / 2);
  table_.evict_entries(limits);
  update_reservation();
  publish_usage();
}

}  // namespace prws::cache
