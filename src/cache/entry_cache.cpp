#include "prws/cache/entry_cache.hpp"

#include "prws/files/compression.hpp"
#include "prws/os/machine.hpp"

namespace prws::cache {
namespace {

// Beyond this, compression is left for a later request.
constexpr unsigned max_compressions = 1024;

std::uint8_t get_coding_bit(http::Coding coding) {
  return static_cast<std::uint8_t>(1U << http::to_index(coding));
}

}  // namespace

const files::Representation& EntryCache::select_representation(
    const Pin& pin, const http::CodingPreference& preference) {
  Entry& entry = *pin.entry;
  const files::Resource& resource = entry.resource;
  if (preference[0] == http::Coding::identity) return resource.get_identity();

  const files::Representation* best = nullptr;
  for (const http::Coding coding : preference) {
    if (coding == http::Coding::identity) break;
    const auto& precompressed = resource.representations[http::to_index(coding)];
    if (precompressed) return best != nullptr ? *best : *precompressed;
    if (best == nullptr) best = entry.compressed[http::to_index(coding)].get();
  }
  if (resource.is_compressible && !entry.compressed[http::to_index(preference[0])]) {
    start_compression(entry, preference[0]);
  }
  return best != nullptr ? *best : resource.get_identity();
}

class EntryCache::CompressionJob final : public BlockingJob {
 public:
  CompressionJob(EntryCache& cache, Entry& entry, http::Coding coding)
      : BlockingJob(Kind::compression), cache_(cache), entry_(entry), coding_(coding) {}

  void execute(const files::DeviceGuard& /*enter_device*/) override {
    result_ = files::compress(entry_.resource.get_identity(), coding_, cache_.memory_);
    telemetry::count(telemetry::Counter::compressions);
  }

  // A revalidation may have passed the representation on to a new entry.
  std::vector<Waiter> complete(FileCache& /*cache*/, Instant /*now*/) override {
    --cache_.compression_count_;
    cache_.compression_input_bytes_ -= entry_.resource.get_identity().body->size;
    Entry* current = cache_.table_.find(entry_.key);
    if (current != nullptr && current->state != Entry::State::loading &&
        current->resource.representations[0] == entry_.resource.representations[0]) {
      if (result_.is_out_of_memory) current->deferred_codings |= get_coding_bit(coding_);
      auto& compressed = current->compressed[http::to_index(coding_)];
      if (!compressed) compressed = std::move(result_.representation);  // responses may be using it
      cache_.table_.update_usage(*current);
    }
    cache_.table_.unpin(entry_);
    cache_.enforce_limits();
    return {};
  }

 private:
  EntryCache& cache_;
  Entry& entry_;
  http::Coding coding_;
  files::CompressionResult result_{nullptr, true};
};

void EntryCache::start_compression(Entry& entry, http::Coding coding) {
  const files::Body& body = *entry.resource.get_identity().body;
  if ((entry.attempted_codings & get_coding_bit(coding)) != 0 ||
      entry.state == Entry::State::retired || !body.is_snapshot() ||
      compression_count_ == max_compressions || compression_input_bytes_ > limits_.bytes / 4) {
    return;
  }
  auto* job = new (std::nothrow) CompressionJob(*this, entry, coding);
  if (job == nullptr) return;
  entry.attempted_codings |= get_coding_bit(coding);
  ++entry.pin_count;
  ++compression_count_;
  compression_input_bytes_ += body.size;
  jobs_.push(*job);
}

// malloc keeps freed memory in the arena that it came from, and many threads allocate entries.
// Without trimming, each arena could grow to the size of the whole cache.
class EntryCache::TrimJob final : public BlockingJob {
 public:
  // It holds malloc's locks, so it must not run at the compress stage's low priority.
  explicit TrimJob(EntryCache& cache) : BlockingJob(Kind::disk), cache_(cache) {}

  void execute(const files::DeviceGuard& /*enter_device*/) override { os::trim_heap(); }

  std::vector<Waiter> complete(FileCache& /*cache*/, Instant /*now*/) override {
    cache_.freed_bytes_for_trim_ =
        cache_.table_.get_total_freed_bytes() + std::max(cache_.limits_.bytes / 8, min_trim_bytes);
    return {};
  }

 private:
  EntryCache& cache_;
};

void EntryCache::start_trim() {
  freed_bytes_for_trim_ = UINT64_MAX;
  jobs_.push(*new TrimJob(*this));
}

void EntryCache::set_limits(const CacheUsage& limits) {
  limits_ = limits;
  memory_.budget->set_limit(limits.bytes);
  memory_.workspace.set_limit(std::max(limits.bytes / 4, files::min_workspace_size));
  enforce_limits();
}

void EntryCache::update_reservation() {
  overhead_reservation_.resize(*memory_.budget,
                               table_.get_overhead_bytes() + memory_.slabs.get_unused_bytes());
}

void EntryCache::publish_usage() {
  const CacheUsage& usage = table_.get_usage();
  // The table counts a body once for each entry that shares it, and the budget also counts loads in
  // progress. So both are upper bounds.
  published_bytes_.set(
      std::min(usage.bytes + memory_.slabs.get_unused_bytes(), memory_.budget->get_used()));
  published_entries_.set(usage.entries);
  published_descriptors_.set(usage.descriptors);
}

}  // namespace prws::cache
