#include "prws/files/version_reader.hpp"

#include <cerrno>
#include <thread>

namespace prws::files {
namespace {

std::nullopt_t request_retry() {
  errno = 0;
  return std::nullopt;
}

// Null, with errno, on failure.
std::shared_ptr<Body> create_file_body(int fd, std::uint64_t size, CacheMemory& memory) {
  constexpr std::uint64_t included_in_entry = 512;  // the entry's own reservation covers this much
  auto body = std::make_shared<Body>();
  body->budget = memory.budget;
  if (const std::uint64_t window_bytes = FileWindows::get_memory_usage(size);
      window_bytes > included_in_entry &&
      !body->reservation.try_resize(*memory.budget, window_bytes)) {
    errno = ENOMEM;
    return nullptr;
  }
  body->kind = Body::Kind::local_file;
  body->size = size;
  body->windows = std::make_unique<FileWindows>(size);
  return body->windows->record_tail_hash(fd) ? body : nullptr;
}

}  // namespace

std::optional<VersionReader::Version> VersionReader::read_version(
    std::optional<os::FileInfo> info) {
  const Instant deadline = Clock::now() + open_writer_timeout + quiet_period;
  if (options_.previous != nullptr) detector_.add_previous_version(*options_.previous, *info);
  for (Duration interval = 100us; info; info = os::stat_file(fd_)) {
    if (auto version = try_read(*info)) return version;
    if (errno != 0 && errno != ENODATA) break;
    if (Clock::now() >= deadline) {
      errno = EAGAIN;
      break;
    }
    std::this_thread::sleep_for(interval);
    interval = std::min(interval * 2, max_poll_interval);
  }
  return std::nullopt;
}

std::optional<VersionReader::Version> VersionReader::try_read(const os::FileInfo& info) {
  using State = WriteDetector::State;
  const State state = detector_.observe(info);
  if (state == State::writing) return request_retry();
  if (state == State::appending) return read_log(info);

  const Body* previous = options_.previous;
  const bool may_equal_previous =
      previous != nullptr && previous->version == info && !previous->hash.empty();
  const bool needs_sample = may_equal_previous || (info.size <= options_.max_read_size &&
                                                   may_change_silently(info, source_));
  if (sample_ && sample_->info != info) sample_.reset();
  if (needs_sample && !sample_) {
    auto hash = hash_file(fd_, info.size);
    if (!hash) return std::nullopt;
    sample_ = Sample{info, std::move(*hash), Clock::now(), detector_.get_required_stability(info)};
    has_silent_writer_ |=
        may_equal_previous && sample_->hash != previous->hash && !detector_.is_closed(info);
  }
  if (state == State::unconfirmed) return request_retry();

  const bool equals_previous = may_equal_previous && sample_->hash == previous->hash;
  if (sample_ && !equals_previous && !has_been_stable(info)) return request_retry();
  auto version = equals_previous ? Version{info, sample_->hash} : read_content(info);
  const auto is_unchanged = version ? detector_.is_unchanged(info) : std::nullopt;
  if (!is_unchanged) return std::nullopt;
  if (*is_unchanged && (!sample_ || version->hash.empty() || version->hash == sample_->hash)) {
    return version;
  }
  has_silent_writer_ |= *is_unchanged;
  sample_.reset();
  return request_retry();
}

bool VersionReader::has_been_stable(const os::FileInfo& info) const {
  Duration required = options_.min_stability;
  if (!detector_.is_closed(info)) required = std::max(required, sample_->required_stability);
  if (has_silent_writer_) required = quiet_period;
  return Clock::now() - sample_->time >= required;
}

std::optional<VersionReader::Version> VersionReader::read_log(const os::FileInfo& info) {
  auto version = read_content(info);
  const auto after = version ? os::stat_file(fd_) : std::nullopt;
  if (!after) return std::nullopt;
  const Body* previous = std::exchange(options_.previous, nullptr);
  const bool is_rewritten = previous != nullptr && version->body->is_snapshot() &&
                            previous->version.inode == info.inode &&
                            !version->body->bytes.starts_with(previous->bytes);
  if (is_rewritten || after->size < info.size) {
    detector_.reset_growth();
    return request_retry();
  }
  version->is_growing = true;
  return version;
}

std::optional<VersionReader::Version> VersionReader::read_content(const os::FileInfo& info) {
  Version version{info};
  if (info.size <= options_.max_read_size) {
    version.body = options_.max_percent ? Body::allocate(info.size, memory_, *options_.max_percent)
                                        : Body::allocate(info.size, memory_);
  }
  if (version.body) {
    if (!os::read_exactly(fd_, 0, version.body->get_buffer())) return std::nullopt;
    version.hash = hash_content(version.body->bytes);
    return version;
  }
  version.body = create_file_body(fd_, info.size, memory_);
  if (!version.body) return std::nullopt;
  if (info.size <= max_hashed_file_size) {
    auto hash = hash_file(fd_, info.size);  // for the ETag
    if (!hash) return std::nullopt;
    version.hash = std::move(*hash);
  }
  return version;
}

}  // namespace prws::files
