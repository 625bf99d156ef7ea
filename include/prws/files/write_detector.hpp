#pragma once

#include <optional>

#include "prws/files/body.hpp"
#include "prws/files/file_watcher.hpp"

namespace prws::files {

// A file that inotify says nothing about counts as complete after this long without a change.
constexpr Duration quiet_period = 500ms;

// A file that a writer still has open counts as complete after this long without a change, and as a
// log after this long of growth.
constexpr Duration open_writer_timeout = 2s;

// A store through mmap updates the timestamps only if its page is clean. The kernel cleans pages
// well within this interval, so older timestamps mean that no page is writable.
constexpr Duration writeback_interval = 60s;

// The time since `time`, or until it if the clocks disagree.
Duration get_age(os::FileInfo::Time time);

// Whether a store through mmap could change the file and leave `info` as it is.
bool may_change_silently(const os::FileInfo& info, const WriteEventSource& source);

// Decides from inotify events and successive stat results whether an open file is being written. It
// takes no lease or lock, so writers are not affected.
class WriteDetector {
 public:
  enum class State : std::uint8_t {
    complete,
    unconfirmed,  // no writer is known, but the last change is too recent
    appending,    // a log, of which every prefix is a valid version
    writing
  };

  WriteDetector(int fd, const WriteEventSource& source) : fd_(fd), source_(source) {}

  // Counts growth since `previous`, an earlier version of the file, as if it had been observed.
  void add_previous_version(const Body& previous, const os::FileInfo& current);

  // The file was rewritten, so its growth so far does not make it a log.
  void reset_growth();

  State observe(const os::FileInfo& info);

  // After `observe`: how long the content has to stay the same to rule out stores through mmap.
  Duration get_required_stability(const os::FileInfo& info) const;

  // Call after reading. Empty, with errno, if the file cannot be examined.
  std::optional<bool> is_unchanged(const os::FileInfo& observed);

  // After `observe`: whether the last modification was followed by a close or a rename.
  bool is_closed(const os::FileInfo& info) const;

  bool has_grown() const { return has_grown_; }

 private:
  std::optional<WriteRecord> find_record(const os::FileInfo& info) const;

  const int fd_;
  const WriteEventSource source_;
  std::optional<WriteRecord> record_;
  std::optional<std::uint64_t> last_size_;
  Instant growth_start_ = Clock::now();
  bool has_grown_ = false;
  bool was_rewritten_ = false;
};

}  // namespace prws::files
