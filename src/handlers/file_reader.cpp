#include "prws/handlers/file_reader.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "prws/files/snapshot.hpp"
#include "prws/handlers/connection_job.hpp"
#include "prws/telemetry/counters.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::handlers {
namespace {

using ChunkKind = http::BodyChunk::Kind;

// The sizes of the buffer for a remote file, below and above this share of connections.memory.
constexpr unsigned max_readahead_percent = 50;
constexpr std::uint64_t max_remote_buffer_size = 256 << 10;
constexpr std::uint64_t min_remote_buffer_size = 16 << 10;

// A store through mmap updates the timestamps only if its page has been written back since the last
// store. The kernel does that within about 35 s, and never for a file in memory.
bool has_reliable_timestamps(const files::Body& body) {
  if (std::chrono::system_clock::now() - body.version.changed < 1min) return false;
  if (body.kind == files::Body::Kind::remote_file) return true;
  struct statfs file_system {};
  return ::fstatfs(body.fd.get(), &file_system) == 0 && file_system.f_type != TMPFS_MAGIC &&
         file_system.f_type != RAMFS_MAGIC;
}

}  // namespace

class FileReader::Job final : public ConnectionJob {
 public:
  Job(std::shared_ptr<FileReader> reader, JobStep step, http::ConnectionId id)
      : ConnectionJob(id), reader_(std::move(reader)), step_(step) {}

  // The reader is released here, within the device's limit, because that may close the file.
  void execute(const files::DeviceGuard& enter_device) override {
    enter_device(reader_->body_->version.device);
    const std::shared_ptr<FileReader> reader = std::move(reader_);
    if (reader.use_count() == 1) return;  // the stream has closed
    try {
      if (!(*reader.*step_)()) reader->error_ = errno;
    } catch (const std::bad_alloc&) {
      reader->error_ = ENOMEM;
    }
    reader->is_job_pending_ = false;
  }

  bool try_cancel() override {
    if (reader_.use_count() == 1) return false;
    reader_->error_ = EBUSY;
    std::exchange(reader_, nullptr)->is_job_pending_ = false;
    return true;
  }

 private:
  std::shared_ptr<FileReader> reader_;
  const JobStep step_;
};

FileReader::FileReader(std::shared_ptr<const files::Body> body, std::uint64_t total_size)
    : body_(std::move(body)),
      is_partial_(total_size < body_->size),
      remaining_size_(total_size),
      is_unchanged_(has_reliable_timestamps(*body_)) {}

http::BodyChunk FileReader::peek_chunk(http::Range range, bool accepts_file,
                                       http::BodyContext& context) {
  if (is_job_pending_) return {ChunkKind::pending};
  if (error_ != 0) return report_error();
  if (verification_ == Verification::passed) return {ChunkKind::data, 1, &last_byte_};
  if (verification_ != Verification::not_started)
    return start_job(&FileReader::verify_content, context);
  last_chunk_ = body_->kind == files::Body::Kind::remote_file
                    ? peek_remote_file(range, context)
                    : peek_local_file(range, accepts_file, context);
  last_chunk_.offset = range.first;
  const bool is_last = last_chunk_.kind == ChunkKind::data && last_chunk_.size == remaining_size_;
  return is_last && !is_unchanged_ ? withhold_last_byte(last_chunk_, context) : last_chunk_;
}

http::BodyChunk FileReader::peek_local_file(http::Range range, bool accepts_file,
                                            http::BodyContext& context) {
  files::FileWindows& windows = *body_->windows;
  range.size = std::min(range.size, get_window(*body_, range.first).end() - range.first);
  const bool may_splice = accepts_file && remaining_size_ > copied_tail_size && check_version();
  const bool needs_hash = may_splice && !windows.find_hash(range.first);
  const bool was_populated = std::exchange(populated_offset_, std::nullopt) == range.first;
  if (!was_populated && (needs_hash || !windows.is_resident(range.first, context.now))) {
    job_range_ = range;
    return start_job(
        needs_hash ? &FileReader::hash_and_populate_window : &FileReader::populate_window, context);
  }
  if (may_splice && !needs_hash) {
    return {ChunkKind::data, std::min(range.size, remaining_size_ - copied_tail_size), nullptr,
            body_->fd.get()};
  }
  const std::span<char> buffer =
      get_read_buffer().first(std::min<std::uint64_t>(range.size, get_read_buffer().size()));
  if (!os::read_exactly(body_->fd.get(), range.first, buffer)) {
    error_ = errno;
    return report_error();
  }
  if (buffer.size() == remaining_size_) check_version();
  return {ChunkKind::data, buffer.size(), buffer.data()};
}

http::BodyChunk FileReader::peek_remote_file(http::Range range, http::BodyContext& context) {
  if (!buffer_.empty() && range.first >= job_range_.first && range.first < job_range_.end()) {
    return {ChunkKind::data, std::min(range.size, job_range_.end() - range.first),
            &buffer_[range.first - job_range_.first]};
  }
  release_buffer();
  job_range_ = range;
  memory_budget_ = &context.memory_budget;
  return start_job(&FileReader::fill_buffer, context);
}

http::BodyChunk FileReader::withhold_last_byte(http::BodyChunk chunk, http::BodyContext& context) {
  if (--chunk.size > 0) return chunk;
  last_byte_ = *chunk.bytes;
  sent_content_.add_copied_bytes(chunk.offset, {&last_byte_, 1});
  verification_ = Verification::started;
  return start_job(&FileReader::verify_content, context);
}

void FileReader::consume_bytes(std::uint64_t count) {
  remaining_size_ -= count;
  if (count == 0 || verification_ == Verification::passed) return;
  if (last_chunk_.bytes != nullptr) {
    sent_content_.add_copied_bytes(last_chunk_.offset, {last_chunk_.bytes, count});
  } else {
    sent_content_.add_spliced_range({last_chunk_.offset, count});
  }
}

std::optional<Instant> FileReader::get_pending_since() const {
  return is_job_pending_ ? std::optional(job_start_time_) : std::nullopt;
}

void FileReader::release_buffer() {
  if (is_job_pending_) return;
  buffer_ = std::vector<char>();
  buffer_memory_.release();
}

http::BodyChunk FileReader::start_job(JobStep step, http::BodyContext& context) {
  job_start_time_ = context.now;
  is_job_pending_ = true;
  context.jobs.push(*new Job(shared_from_this(), step, context.connection));
  return {ChunkKind::pending};
}

http::BodyChunk FileReader::report_error() const {
  static telemetry::LogRateLimiter log_limiter;
  telemetry::log_rate_limited(
      log_limiter, "response aborted: {}: {}", body_->path,
      error_ == ENODATA ? "it changed while it was being sent" : os::describe_errno(error_));
  return {ChunkKind::error};
}

// Call it after a read: if the file is unchanged now, it was unchanged during the read.
bool FileReader::check_version() {
  is_unchanged_ = is_unchanged_ && os::stat_file(body_->fd.get()) == body_->version;
  return is_unchanged_;
}

bool FileReader::populate_window() {
  telemetry::count(telemetry::Counter::fetches);
  const http::Range window = get_window(*body_, job_range_.first);
  if (!os::populate_page_cache(body_->fd.get(), window.first, window.size)) return false;
  body_->windows->mark_resident(window.first, Clock::now());
  populated_offset_ = job_range_.first;
  return true;
}

// The hash is shared by all responses of this version, so each window is hashed once.
bool FileReader::hash_and_populate_window() {
  telemetry::count(telemetry::Counter::fetches);
  const auto hash = hash_window(*body_, job_range_.first);
  if (!hash) return false;
  if (check_version()) body_->windows->set_hash(job_range_.first, *hash);
  body_->windows->mark_resident(job_range_.first, Clock::now());
  populated_offset_ = job_range_.first;
  return true;
}

bool FileReader::fill_buffer() {
  telemetry::count(telemetry::Counter::fetches);
  // It reads ahead only while the budget has space. Otherwise it reads what can be sent at once.
  const std::uint64_t readahead_size =
      std::min({remaining_size_, body_->size - job_range_.first, max_remote_buffer_size});
  if (!buffer_memory_.try_resize(*memory_budget_, readahead_size, max_readahead_percent)) {
    buffer_memory_.resize(*memory_budget_, std::min(job_range_.size, min_remote_buffer_size));
  }
  job_range_.size = buffer_memory_.get_size();
  buffer_.resize(job_range_.size);
  if (!os::read_exactly(body_->fd.get(), job_range_.first, buffer_)) return false;
  check_version();
  return true;
}

// Equal bytes are not enough if the file has changed: they could be a state in the middle of a
// write, or only a part of a version that replaced the one whose length and ETag were sent.
bool FileReader::verify_version() const {
  const int fd = body_->fd.get();
  if (os::stat_file(fd) == body_->version) return true;
  const bool is_writer_done = files::wait_for_writer(*body_);
  const auto info = os::stat_file(fd);
  if (!info) return false;
  bool is_same_version = is_writer_done;
  if (!body_->hash.empty()) {
    is_same_version = files::hash_file(fd, body_->size) == body_->hash;
  } else if (info->size != body_->size) {
    is_same_version &= body_->windows->has_same_tail(fd);  // which an append keeps
  } else if (is_partial_) {
    is_same_version &=
        info->modified == body_->version.modified;  // the client has the other ranges
  }
  errno = ENODATA;
  return is_same_version;
}

bool FileReader::verify_content() {
  if (std::exchange(verification_, Verification::comparing) == Verification::started) {
    if (!verify_version()) return false;
  }
  const SentContent::Comparison result = sent_content_.compare_with_file(*body_);
  if (result == SentContent::Comparison::equal) verification_ = Verification::passed;
  return result != SentContent::Comparison::failed;
}

}  // namespace prws::handlers
