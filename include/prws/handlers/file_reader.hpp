#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "prws/handlers/sent_content.hpp"
#include "prws/http/body_source.hpp"

namespace prws::handlers {

// Reads an open file for one response without blocking, and lets the response complete only if it
// is one version of the file:
//
// - sendfile passes the file's own pages on, so a later write changes bytes that a socket or a
//   proxy's pipe still holds. Only bytes that are more than `copied_tail_size` before the end of
//   the response are sent that way. The rest are copied, and hashed.
// - The last byte is withheld until the file is known to be unchanged. If its timestamps cannot
//   prove that, a job compares the sent bytes with the file. So an append or a chmod does not
//   abort the response, and an overwrite of sent bytes does. docs/caching.md has the limits.
//
// While a job is pending, only the job accesses the object, except for `get_pending_since`.
class FileReader : public std::enable_shared_from_this<FileReader> {
 public:
  // More than the socket buffers of a server, a proxy and a client can hold together.
  static constexpr std::uint64_t copied_tail_size = 128 << 20;

  // `total_size` is the number of the file's bytes that the response will contain.
  FileReader(std::shared_ptr<const files::Body> body, std::uint64_t total_size);

  // As in BodyProducer. The chunk is a prefix of `range`.
  http::BodyChunk peek_chunk(http::Range range, bool accepts_file, http::BodyContext& context);
  void consume_bytes(std::uint64_t count);
  std::optional<Instant> get_pending_since() const;
  void release_buffer();

 private:
  class Job;
  enum class Verification : std::uint8_t { not_started, started, comparing, passed };

  // Runs in the file stage, and returns false with errno.
  using JobStep = bool (FileReader::*)();

  http::BodyChunk peek_local_file(http::Range range, bool accepts_file, http::BodyContext& context);
  http::BodyChunk peek_remote_file(http::Range range, http::BodyContext& context);
  http::BodyChunk withhold_last_byte(http::BodyChunk chunk, http::BodyContext& context);
  http::BodyChunk start_job(JobStep step, http::BodyContext& context);
  http::BodyChunk report_error() const;
  bool check_version();

  bool populate_window();
  bool hash_and_populate_window();
  bool fill_buffer();
  bool verify_version() const;
  bool verify_content();

  const std::shared_ptr<const files::Body> body_;
  const bool is_partial_;
  std::uint64_t remaining_size_;
  bool is_unchanged_;  // as far as timestamps can prove it; once false, it stays false

  SentContent sent_content_;
  http::BodyChunk last_chunk_;
  Verification verification_ = Verification::not_started;
  char last_byte_ = 0;

  std::atomic<bool> is_job_pending_ = false;
  Instant job_start_time_;
  http::Range job_range_;
  std::optional<std::uint64_t> populated_offset_;  // by the last job, so that one read follows it
  int error_ = 0;

  // For a file on a network mount, where any system call may block. It holds `job_range_`.
  util::MemoryBudget* memory_budget_ = nullptr;
  util::MemoryReservation buffer_memory_;
  std::vector<char> buffer_;
};

}  // namespace prws::handlers
