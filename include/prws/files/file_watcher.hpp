#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "prws/os/file.hpp"
#include "prws/os/inotify.hpp"
#include "prws/os/mapping.hpp"

namespace prws::files {

// An inotify watch. It stays active for as long as anything but the FileWatcher refers to it.
struct Watch {
  int descriptor = -1;
  // Since when writes to the directory's files are reported.
  std::atomic<os::FileInfo::Time> reports_writes_since = os::FileInfo::Time::max();
};

// Every name that was looked up to produce a result, whether it was found or not.
struct DependencySet {
  using Slot = std::uint16_t;

  void add(const std::shared_ptr<const Watch>& watch, std::string_view name);

  std::vector<Slot> slots;
  bool is_unwatched = false;  // inotify might not report a change
  std::vector<std::shared_ptr<const Watch>> watches = {};
};

// What the inotify events for one name say about its writer.
struct WriteRecord {
  bool is_open = false;          // modified, and not closed or renamed into place since
  os::FileInfo::Time opened_at;  // the first modification after the last close
  os::FileInfo::Time last_event_at;

  bool operator==(const WriteRecord&) const = default;
};

// Detects changes to a DependencySet. Each (directory, name) hashes to a slot that holds the epoch
// of its last event, so no index from names to entries is needed, and a collision only causes an
// unnecessary load. Thread-safe: a slot is written before the epoch that covers it is published, so
// `epoch` and `has_changed_since` take no lock.
class FileWatcher {
 public:
  using Epoch = std::uint64_t;

  // Null if the kernel refuses.
  std::shared_ptr<const Watch> add_watch(int fd, os::Inotify::Scope scope) const;
  void remove_unused_watches() const;

  // Watches on single files may use half of the user's limit.
  bool can_watch_files() const { return watch_count_ < watch_limit_ / 2; }

  // Identifies a name in a watched directory. The empty name stands for all of its names.
  static std::uint64_t hash_name(int watch_descriptor, std::string_view name);
  static DependencySet::Slot get_slot(int watch_descriptor, std::string_view name) {
    return static_cast<DependencySet::Slot>(hash_name(watch_descriptor, name));
  }

  int fd() const { return inotify_.fd(); }

  // Applies every event that was queued before the call.
  void drain() const;
  void invalidate_slot(DependencySet::Slot slot) const;
  void invalidate_all() const;

  Epoch get_epoch() const { return epoch_; }
  bool has_changed_since(std::span<const DependencySet::Slot> slots, Epoch epoch) const;

  std::optional<WriteRecord> find_write_record(std::uint64_t name_hash) const;

 private:
  void handle_event(const os::Inotify::Event& event) const;
  void update_write_record(const os::Inotify::Event& event) const;

  os::Inotify inotify_;
  const std::uint64_t watch_limit_ = os::Inotify::read_watch_limit();

  mutable std::mutex event_mutex_;
  mutable std::atomic<Epoch> epoch_ = 0;
  mutable std::atomic<Epoch> all_invalidated_at_ = 0;
  os::Mapping slot_memory_{sizeof(Epoch) << 16};  // only pages with events become resident
  std::atomic<Epoch>* const slots_ = reinterpret_cast<std::atomic<Epoch>*>(slot_memory_.data());
  // When the newer generation is full it replaces the older one, which bounds their memory.
  mutable boost::unordered_flat_map<std::uint64_t, WriteRecord> write_records_, old_write_records_;

  mutable std::mutex watch_mutex_;
  mutable boost::unordered_flat_map<int, std::shared_ptr<Watch>> watches_;
  mutable std::atomic<std::uint64_t> watch_count_ = 0;
};

}  // namespace prws::files
