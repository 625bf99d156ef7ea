#pragma once

#include <boost/intrusive/list.hpp>
#include <deque>
#include <functional>
#include <mutex>
#include <span>

#include "prws/cache/response_entry.hpp"
#include "prws/http/body_source.hpp"
#include "prws/telemetry/upstream_summary.hpp"

namespace prws::cache {

using WakeFunction = std::function<void(std::span<const Waiter>)>;

// One response on its way from an upstream to the cache, and to the requests that wait for it. It
// has one writer, which is a connection with no client, and any number of readers. Thread-safe.
//
// While the response is storable, all of it is kept, so no reader can delay the writer. Otherwise
// only the bytes that some reader has not consumed are kept, and the writer waits for that reader.
class Fill {
 public:
  enum class State : std::uint8_t { running, complete, failed };

  struct Progress {
    State state = State::running;
    http::Status failure_status{};  // for the readers, if it failed before the response head
    bool is_revalidated = false;    // the upstream's response was a 304
    std::string_view refusal;       // why the response is not storable, or empty
    std::shared_ptr<const ResponseMetadata> metadata;  // null until the response head arrives
    std::optional<std::uint64_t> body_size;
    std::shared_ptr<const files::Representation> identity;  // once a kept body is complete
    telemetry::UpstreamSummary upstream;
  };

  struct Reader : boost::intrusive::list_base_hook<> {
    Waiter connection = -1;
    std::uint64_t offset = 0;
    bool is_waiting = false;
  };

  Fill(files::CacheMemory& memory, const WakeFunction& wake, std::uint64_t max_body_size)
      : memory_(memory), wake_(wake), max_body_size_(max_body_size) {}

  void set_writer(Waiter writer);

  // For the writer. The readers continue only at `wake_readers`.
  void start_response(std::shared_ptr<const ResponseMetadata> metadata,
                      std::optional<std::uint64_t> body_size);
  void append_body(std::string_view bytes);
  void complete_response();
  void complete_revalidation(std::shared_ptr<const ResponseMetadata> metadata,
                             std::shared_ptr<const files::Representation> identity);
  void fail(http::Status status);
  void set_upstream_summary(const telemetry::UpstreamSummary& summary);
  void wake_readers();
  bool can_append();  // after false, the writer is woken
  std::uint64_t get_unstorable_size() const;

  // True once every reader has left, unless the response has started and is storable.
  bool is_abandoned() const;

  // For a reader. One that finds nothing to read is woken by the next change.
  void add_reader(Reader& reader);
  void remove_reader(Reader& reader);
  Progress get_progress(Reader* reader = nullptr);
  http::BodyChunk peek_chunk(Reader& reader, std::uint64_t max_size);
  void consume_bytes(Reader& reader, std::uint64_t count);

  // These belong to the resource manager.
  Pin pin;  // the entry that gets the result
  bool has_credentials = false;
  bool replaces_response = false;  // that entry had one

 private:
  static constexpr std::size_t segment_size = 16 << 10;

  bool is_storable() const { return progress_.refusal.empty(); }
  bool is_unneeded() const {
    return readers_.empty() && (progress_.metadata ? !is_storable() : had_reader_);
  }
  bool has_space() const { return is_storable() || size_ - first_offset_ < 2 * segment_size; }
  void free_consumed_segments(std::unique_lock<std::mutex> lock);

  files::CacheMemory& memory_;
  const WakeFunction& wake_;
  const std::uint64_t max_body_size_;

  mutable std::mutex mutex_;
  Progress progress_;
  std::string upstream_address_;
  boost::intrusive::list<Reader> readers_;
  Waiter writer_ = -1;
  bool is_writer_waiting_ = false;
  bool had_reader_ = false;

  // A storable body of known size goes directly into `whole_body_`, and any other into segments.
  std::uint64_t size_ = 0;
  std::shared_ptr<files::Body> whole_body_;
  std::deque<std::unique_ptr<char[]>> segments_;
  std::uint64_t first_offset_ = 0;  // of the first segment
  util::MemoryReservation segment_memory_;
};

}  // namespace prws::cache
