// A response's body starts on the heap. If it is popular and long-lived, it moves to a slab, from
// which sendfile needs no copy. A slab's ranges are never reused, so when replaced responses have
// left too much of the slabs unused, the remaining bodies move back to the heap.

#include "prws/cache/response_cache.hpp"

namespace prws::cache {
namespace {

constexpr Duration min_slab_lifetime = 1min;
constexpr Duration move_retry_interval = 1s;
constexpr std::size_t max_concurrent_moves = 64;
constexpr std::uint64_t min_response_slab_size = 16 << 20;

}  // namespace

class ResponseCache::MoveBodyJob final : public BlockingJob {
 public:
  MoveBodyJob(ResponseCache& cache, ResponseEntry& entry)
      : BlockingJob(Kind::disk),
        cache_(cache),
        entry_(entry),
        source_(entry.resource.get_identity()) {
    ++entry.pin_count;
    ++cache.move_count_;
  }

  void execute(const files::DeviceGuard& /*enter_device*/) override {
    const files::Body& source = *source_.body;
    const bool is_to_slab = !source.extent;
    const auto body =
        files::Body::allocate(source.size, cache_.memory_, files::fill_percent::body, is_to_slab);
    if (!body || (is_to_slab && !body->extent)) return;
    std::ranges::copy(source.bytes, body->get_buffer().begin());
    body->hash = source.hash;
    result_ =
        std::make_shared<files::Representation>(body, http::Coding::identity, source_.metadata);
  }

  // Replacing the entry discards a revalidation in progress, so only leaving a slab may do that.
  std::vector<Waiter> complete(FileCache& /*cache*/, Instant /*now*/) override {
    --cache_.move_count_;
    const bool must_move = source_.body->extent != nullptr;
    if (result_ && entry_.state != Entry::State::retired && (must_move || !entry_.fill)) {
      cache_.store_response(entry_, entry_.metadata, std::move(result_));
    } else if (must_move) {
      cache_.table_.retire(entry_);
    }
    cache_.table_.unpin(entry_);
    cache_.enforce_limits();
    return {};
  }

 private:
  ResponseCache& cache_;
  ResponseEntry& entry_;
  const files::Representation& source_;
  std::shared_ptr<const files::Representation> result_;
};

bool ResponseCache::is_suited_to_slab(const ResponseEntry& entry) {
  const files::Body& body = *entry.resource.get_identity().body;
  return !body.extent && body.size > files::max_copied_body_size &&
         body.size <= files::max_hashed_file_size &&
         entry.metadata->freshness.lifetime >= min_slab_lifetime;
}

void ResponseCache::move_to_slab(ResponseEntry& entry, Instant now) {
  if (move_count_ >= max_concurrent_moves) return;
  entry.snapshot_at = now + move_retry_interval;
  if (limits_.bytes >= 4 * min_response_slab_size && !has_sparse_slabs_)
    jobs_.push(*new MoveBodyJob(*this, entry));
}

void ResponseCache::configure_slabs() {
  memory_.slabs.configure(true, std::max(min_response_slab_size, limits_.bytes / 64));
  const bool had_sparse_slabs =
      std::exchange(has_sparse_slabs_, memory_.slabs.get_unused_bytes() > limits_.bytes / 8);
  if (!has_sparse_slabs_ || had_sparse_slabs) return;
  table_.for_each_entry([this](Entry& base) {
    auto& entry = static_cast<ResponseEntry&>(base);
    if (entry.metadata && entry.resource.get_identity().body->extent)
      jobs_.push(*new MoveBodyJob(*this, entry));
  });
}

}  // namespace prws::cache
