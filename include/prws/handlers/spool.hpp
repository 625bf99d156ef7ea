#pragma once

#include <functional>
#include <memory>
#include <string>

#include "prws/handlers/connection_job.hpp"
#include "prws/util/byte_buffer.hpp"
#include "prws/util/memory_budget.hpp"

namespace prws::handlers {

// What all spools share. It outlives them.
struct SpoolStore {
  util::MemoryBudget disk_budget;
  std::function<void(std::unique_ptr<ConnectionJob>)> submit_job;  // to the file stage
};

// A queue of body bytes. It is in memory, and if its owner calls `advance`, the part between its
// first and last `buffer_size` bytes moves to an unlinked file. It never blocks.
class Spool {
 public:
  static constexpr std::size_t buffer_size = 64 << 10;

  Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  bool can_append() const;

  // If many `bytes` lie in `source`, it may take that memory instead of copying them.
  void append(std::string_view bytes, util::ByteBuffer* source = nullptr);

  // Empty, although the spool is not, while the next bytes are being read from the file.
  std::string_view peek_bytes() const { return head_.get_bytes(); }
  void consume_bytes(std::size_t count) { head_.consume_bytes(count); }
  bool is_empty() const { return peek_bytes().empty() && !overflow_; }

  // Takes the result of the last file operation, and starts the next. Its job wakes `connection`.
  void advance(SpoolStore& store, const std::string& directory, http::ConnectionId connection);
  bool needs_advance() const;

  // Why no more can be written to the file, or empty. Nothing that was appended is lost by that.
  std::string_view get_write_error() const;

  // True if a part of the file could not be read back.
  bool has_lost_data() const;

  void release_buffer();
  std::size_t get_memory_usage() const;

 private:
  struct File;
  struct Overflow;
  class FileJob;

  void finish_operation();

  util::ByteBuffer head_;
  std::unique_ptr<Overflow> overflow_;
};

}  // namespace prws::handlers
