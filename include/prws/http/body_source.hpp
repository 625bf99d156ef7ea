#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "prws/engine/task.hpp"
#include "prws/os/clock.hpp"
#include "prws/telemetry/counters.hpp"
#include "prws/util/memory_budget.hpp"

namespace prws::http {

// Identifies a connection to wake. A wake-up is only a hint, so a stale id is harmless.
using ConnectionId = int;

// The next part of a response body.
struct BodyChunk {
  enum class Kind : std::uint8_t {
    data,
    pending,  // a job will wake the connection
    end,
    error  // the response must not complete
  };

  Kind kind = Kind::end;
  std::uint64_t size = 0;
  const char* bytes = nullptr;  // null only if the caller accepts a file region
  int fd = -1;                  // if set, sendfile can send the same bytes from `offset`
  std::uint64_t offset = 0;
  telemetry::CloseReason close_reason = telemetry::CloseReason::file_failed;  // of an error
};

// What a producer may use. The send stage makes one for each batch.
struct BodyContext {
  Instant now;
  util::MemoryBudget& memory_budget;
  ConnectionId connection = -1;
  engine::Batch jobs = {};  // blocking jobs, which the send stage passes to the file stage
};

// A body that is not one range of memory. It never blocks.
class BodyProducer {
 public:
  virtual ~BodyProducer() = default;

  // The chunk is valid until this thread's next call on any producer.
  virtual BodyChunk peek_chunk(std::uint64_t max_size, bool accepts_file, BodyContext& context) = 0;
  virtual void consume_bytes(std::uint64_t count) = 0;
  virtual bool is_finished() const = 0;

  // If `peek_chunk` would return `pending`, when that wait began.
  virtual std::optional<Instant> get_pending_since() const = 0;

  // If it is pending only until a time, that time. Nothing else wakes the connection then.
  virtual std::optional<Instant> get_resume_time() const { return std::nullopt; }

  // Frees the buffers that can be filled again.
  virtual void release_buffers() {}
};

// A cursor over a response body. A body in memory needs no allocation and no virtual call.
class BodySource {
 public:
  // `fd` and `offset` name a memfd that holds the same bytes, if there is one.
  void set_memory(std::string_view bytes, int fd = -1, std::uint64_t offset = 0) {
    memory_ = bytes;
    fd_ = fd;
    offset_ = offset;
  }
  void set_producer(std::unique_ptr<BodyProducer> producer) {
    producer_ = producer.get();
    owned_producer_ = std::move(producer);
  }
  // `producer` must live until the stream is closed.
  void set_borrowed_producer(BodyProducer& producer) { producer_ = &producer; }

  void reset() {
    set_memory({});
    producer_ = nullptr;
    owned_producer_.reset();
    consumed_size_ = 0;
  }

  BodyChunk peek_chunk(std::uint64_t max_size, bool accepts_file, BodyContext& context) {
    if (producer_) return producer_->peek_chunk(max_size, accepts_file, context);
    if (memory_.empty()) return {};
    return {BodyChunk::Kind::data, std::min<std::uint64_t>(max_size, memory_.size()),
            memory_.data(), fd_, offset_ + consumed_size_};
  }

  // Call directly after `peek_chunk`, with at most the chunk's size.
  void consume_bytes(std::uint64_t count) {
    consumed_size_ += count;
    producer_ ? producer_->consume_bytes(count) : memory_.remove_prefix(count);
  }

  bool is_finished() const { return producer_ ? producer_->is_finished() : memory_.empty(); }
  std::optional<Instant> get_pending_since() const {
    return producer_ ? producer_->get_pending_since() : std::nullopt;
  }
  std::optional<Instant> get_resume_time() const {
    return producer_ ? producer_->get_resume_time() : std::nullopt;
  }
  void release_buffers() {
    if (producer_) producer_->release_buffers();
  }

  bool is_in_memory() const { return !producer_; }
  bool has_memfd() const { return fd_ >= 0; }
  std::uint64_t get_consumed_size() const { return consumed_size_; }

 private:
  std::string_view memory_;
  BodyProducer* producer_ = nullptr;
  std::unique_ptr<BodyProducer> owned_producer_;
  std::uint64_t consumed_size_ = 0;
  std::uint64_t offset_ = 0;
  int fd_ = -1;
};

}  // namespace prws::http
