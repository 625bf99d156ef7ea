#include "prws/cache/fill.hpp"

#include <boost/container/small_vector.hpp>

#include "prws/util/assert.hpp"

namespace prws::cache {
namespace {

constexpr std::string_view oversize_refusal =
    "a body above response_cache.max_entry_size, or 1/16 of response_cache.max_bytes";
constexpr std::string_view memory_refusal = "no free memory within response_cache.max_bytes";

// The segments that are being joined still count, so the copy may exceed the limit for a moment.
constexpr unsigned max_join_percent = 125;

}  // namespace

void Fill::set_writer(Waiter writer) {
  const std::lock_guard lock(mutex_);
  writer_ = writer;
}

void Fill::start_response(std::shared_ptr<const ResponseMetadata> metadata,
                          std::optional<std::uint64_t> body_size) {
  const std::lock_guard lock(mutex_);
  progress_.refusal = metadata->refusal;
  progress_.metadata = std::move(metadata);
  progress_.body_size = body_size;
  if (!is_storable() || !body_size) return;
  if (*body_size <= max_body_size_)
    whole_body_ =
        files::Body::allocate(*body_size, memory_, files::Body::get_max_percent(*body_size), false);
  if (!whole_body_)
    progress_.refusal = *body_size > max_body_size_ ? oversize_refusal : memory_refusal;
}

void Fill::append_body(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (whole_body_) {
    PRWS_ASSERT(bytes.size() <= whole_body_->size - size_);
    size_ += bytes.copy(whole_body_->get_buffer().data() + size_, bytes.size());
    return;
  }
  while (!bytes.empty()) {
    const std::size_t start = size_ % segment_size;
    if (start == 0) {
      segment_memory_.resize(*memory_.budget, (segments_.size() + 1) * segment_size);
      segments_.push_back(std::make_unique_for_overwrite<char[]>(segment_size));
    }
    const std::size_t count = bytes.copy(segments_.back().get() + start, segment_size - start);
    bytes.remove_prefix(count);
    size_ += count;
  }
  if (is_storable() && size_ > max_body_size_) progress_.refusal = oversize_refusal;
  if (is_storable() && memory_.budget->is_above(files::Body::get_max_percent(size_)))
    progress_.refusal = memory_refusal;
}

void Fill::complete_response() {
  const std::lock_guard lock(mutex_);
  progress_.state = State::complete;
  progress_.body_size = size_;
  if (!is_storable()) return;
  if (!whole_body_) {
    whole_body_ = files::Body::allocate(size_, memory_, max_join_percent, false);
    if (!whole_body_) {
      progress_.refusal = memory_refusal;
      return;
    }
    for (std::uint64_t offset = 0; offset < size_; offset += segment_size) {
      std::copy_n(segments_[offset / segment_size].get(), std::min(segment_size, size_ - offset),
                  whole_body_->get_buffer().data() + offset);
    }
  }
  PRWS_ASSERT(size_ == whole_body_->size);
  whole_body_->hash = files::hash_content(whole_body_->bytes);
  progress_.identity = std::make_shared<files::Representation>(whole_body_, http::Coding::identity,
                                                               progress_.metadata->content);
}

void Fill::complete_revalidation(std::shared_ptr<const ResponseMetadata> metadata,
                                 std::shared_ptr<const files::Representation> identity) {
  if (identity->metadata != metadata->content) {
    identity = std::make_shared<files::Representation>(identity->body, http::Coding::identity,
                                                       metadata->content);
  }
  const std::lock_guard lock(mutex_);
  progress_.state = State::complete;
  progress_.is_revalidated = true;
  progress_.refusal = metadata->refusal;
  progress_.metadata = std::move(metadata);
  progress_.identity = std::move(identity);
}

void Fill::fail(http::Status status) {
  const std::lock_guard lock(mutex_);
  progress_.state = State::failed;
  progress_.failure_status = status;
}

// The address does not change once it is set, because readers keep a view of it.
void Fill::set_upstream_summary(const telemetry::UpstreamSummary& summary) {
  const std::lock_guard lock(mutex_);
  if (upstream_address_.empty()) upstream_address_ = summary.address;
  progress_.upstream = summary;
  progress_.upstream.address = upstream_address_;
}

void Fill::wake_readers() {
  boost::container::small_vector<Waiter, 16> connections;
  {
    const std::lock_guard lock(mutex_);
    for (Reader& reader : readers_) {
      if (std::exchange(reader.is_waiting, false)) connections.push_back(reader.connection);
    }
  }
  wake_({connections.data(), connections.size()});
}

bool Fill::can_append() {
  const std::lock_guard lock(mutex_);
  is_writer_waiting_ = !has_space();
  return !is_writer_waiting_;
}

bool Fill::is_abandoned() const {
  const std::lock_guard lock(mutex_);
  return is_unneeded();
}

std::uint64_t Fill::get_unstorable_size() const {
  const std::lock_guard lock(mutex_);
  return is_storable() ? 0 : segment_memory_.get_size();
}

void Fill::add_reader(Reader& reader) {
  const std::lock_guard lock(mutex_);
  readers_.push_back(reader);
  had_reader_ = true;
}

void Fill::remove_reader(Reader& reader) {
  std::unique_lock lock(mutex_);
  readers_.erase(readers_.iterator_to(reader));
  is_writer_waiting_ |= is_unneeded();
  free_consumed_segments(std::move(lock));
}

Fill::Progress Fill::get_progress(Reader* reader) {
  const std::lock_guard lock(mutex_);
  if (reader != nullptr) reader->is_waiting = true;
  return progress_;
}

http::BodyChunk Fill::peek_chunk(Reader& reader, std::uint64_t max_size) {
  using Kind = http::BodyChunk::Kind;
  const std::lock_guard lock(mutex_);
  const std::uint64_t size = std::min(max_size, size_ - reader.offset);
  if (reader.offset == size_) {
    reader.is_waiting = progress_.state == State::running;
    return {.kind = reader.is_waiting                    ? Kind::pending
                    : progress_.state == State::complete ? Kind::end
                                                         : Kind::error,
            .close_reason = telemetry::CloseReason::upstream_failed};
  }
  if (whole_body_) return {Kind::data, size, whole_body_->bytes.data() + reader.offset};
  const std::size_t start = reader.offset % segment_size;
  return {Kind::data, std::min(size, segment_size - start),
          segments_[(reader.offset - first_offset_) / segment_size].get() + start};
}

void Fill::consume_bytes(Reader& reader, std::uint64_t count) {
  std::unique_lock lock(mutex_);
  reader.offset += count;
  free_consumed_segments(std::move(lock));
}

// A reader uses a chunk without the lock, but its offset is then still within that segment.
void Fill::free_consumed_segments(std::unique_lock<std::mutex> lock) {
  const auto needs_first_segment = [&](const Reader& reader) {
    return reader.offset < first_offset_ + segment_size;
  };
  while ((!is_storable() || whole_body_) && !segments_.empty() &&
         first_offset_ + segment_size <= size_ &&
         std::ranges::none_of(readers_, needs_first_segment)) {
    segments_.pop_front();
    first_offset_ += segment_size;
  }
  segment_memory_.resize(*memory_.budget, segments_.size() * segment_size);
  if (!is_writer_waiting_ || !has_space() || progress_.state != State::running) return;
  is_writer_waiting_ = false;
  const Waiter writer = writer_;
  lock.unlock();
  wake_({&writer, 1});
}

}  // namespace prws::cache
