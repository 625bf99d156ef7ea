#pragma once

#include "prws/cache/blocking_job.hpp"
#include "prws/cache/table.hpp"
#include "prws/util/relaxed_counter.hpp"

namespace prws::cache {

// What the file cache and the response cache have in common: a table within a memory limit, whose
// entries are compressed once, in the background. Only the resource manager may use it.
class EntryCache {
 public:
  // The best representation that exists now. A better one is compressed for later requests.
  const files::Representation& select_representation(const Pin& pin,
                                                     const http::CodingPreference& preference);

  void release(Pin& pin) {
    if (pin.entry != nullptr) table_.unpin(*std::exchange(pin, {}).entry);
  }
  void prefetch_entry(const files::CacheKey& key) const { table_.prefetch_entry(key); }

  // Safe on any thread.
  CacheUsage get_usage() const {
    return {published_bytes_.get(), published_entries_.get(), published_descriptors_.get()};
  }

 protected:
  explicit EntryCache(telemetry::Counter eviction_counter) : table_(eviction_counter) {}
  ~EntryCache() = default;

  virtual void enforce_limits() = 0;

  void set_limits(const CacheUsage& limits);
  void update_reservation();
  void publish_usage();
  void start_trim_if_due() {
    if (table_.get_total_freed_bytes() >= freed_bytes_for_trim_) start_trim();
  }

  files::CacheMemory memory_;
  util::MemoryReservation overhead_reservation_;  // for all but the bodies, which reserve their own
  Table table_;
  CacheUsage limits_;
  engine::Batch jobs_;

 private:
  class CompressionJob;
  class TrimJob;

  static constexpr std::uint64_t min_trim_bytes = 2 << 20;

  void start_compression(Entry& entry, http::Coding coding);
  void start_trim();

  unsigned compression_count_ = 0;
  std::uint64_t compression_input_bytes_ = 0;
  std::uint64_t freed_bytes_for_trim_ = min_trim_bytes;
  util::RelaxedCounter published_bytes_, published_entries_, published_descriptors_;
};

}  // namespace prws::cache
