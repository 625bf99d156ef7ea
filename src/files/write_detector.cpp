#include "prws/files/write_detector.hpp"

namespace prws::files {
namespace {

// The longest time that a runnable writer is expected to be descheduled.
constexpr Duration scheduler_tick = 10ms;

}  // namespace

Duration get_age(os::FileInfo::Time time) {
  return std::chrono::abs(std::chrono::system_clock::now() - time);
}

bool may_change_silently(const os::FileInfo& info, const WriteEventSource& source) {
  return !source.has_writeback || get_age(info.changed) < writeback_interval;
}

void WriteDetector::add_previous_version(const Body& previous, const os::FileInfo& current) {
  if (previous.version.device != current.device || previous.version.inode != current.inode) return;
  has_grown_ = previous.size < current.size || (previous.is_growing && previous.version == current);
  if (has_grown_ && previous.is_growing) growth_start_ -= open_writer_timeout;
}

void WriteDetector::reset_growth() {
  has_grown_ = false;
  was_rewritten_ = true;
  growth_start_ = Clock::now();
}

WriteDetector::State WriteDetector::observe(const os::FileInfo& info) {
  if (last_size_ && info.size < *last_size_) reset_growth();
  if (last_size_ && info.size > *last_size_) has_grown_ = true;
  last_size_ = info.size;
  record_ = find_record(info);

  // chmod, link and rename move only the ctime, and tools set an old mtime after the last write.
  const Duration age = get_age(info.modified);
  if (age >= open_writer_timeout || is_closed(info)) return State::complete;
  const bool is_open = record_ && record_->is_open;
  if (!is_open && age >= quiet_period) return State::complete;

  const Duration write_duration =
      is_open && !was_rewritten_ ? get_age(record_->opened_at) : Clock::now() - growth_start_;
  if (has_grown_ && write_duration >= open_writer_timeout) return State::appending;
  return is_open ? State::writing : State::unconfirmed;
}

Duration WriteDetector::get_required_stability(const os::FileInfo& info) const {
  if (source_.watcher == nullptr || is_closed(info) || (record_ && record_->is_open) ||
      get_age(info.modified) >= writeback_interval) {
    return {};
  }
  // A modification without an event was a store through mmap, and later ones may leave no trace.
  if (info.modified > source_.watched_since && info.links == 1) return quiet_period;
  return get_age(source_.watched_since) < scheduler_tick ? scheduler_tick : Duration();
}

std::optional<bool> WriteDetector::is_unchanged(const os::FileInfo& observed) {
  // A truncation shows in the size before it shows in the timestamps or as an event.
  const bool may_be_in_progress =
      observed.size == 0 || get_age(observed.modified) < open_writer_timeout;
  if (may_be_in_progress && source_.watcher != nullptr) os::wait_for_inode_lock(fd_);
  const auto info = os::stat_file(fd_);
  if (!info) return std::nullopt;
  return *info == observed && (!may_be_in_progress || find_record(observed) == record_);
}

std::optional<WriteRecord> WriteDetector::find_record(const os::FileInfo& info) const {
  const Duration age = get_age(info.modified);
  if (source_.watcher == nullptr || age >= writeback_interval) return std::nullopt;
  if (age < open_writer_timeout) source_.watcher->drain();
  return source_.watcher->find_write_record(source_.name_hash);
}

bool WriteDetector::is_closed(const os::FileInfo& info) const {
  return record_ && !record_->is_open && info.modified <= record_->last_event_at;
}

}  // namespace prws::files
