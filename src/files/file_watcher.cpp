#include "prws/files/file_watcher.hpp"

#include <algorithm>
#include <cerrno>

#include "prws/telemetry/error_log.hpp"
#include "prws/util/hash.hpp"

namespace prws::files {
namespace {

using EventKind = os::Inotify::Event::Kind;

constexpr std::size_t write_records_per_generation = 12'000;

void log_watch_failure(int error, std::uint64_t watch_limit) {
  static telemetry::LogRateLimiter log_limiter(1);
  if (error == ENOSPC) {
    telemetry::log_rate_limited(log_limiter,
                                "inotify watch limit reached (fs.inotify.max_user_watches = {}); "
                                "falling back to a 1s cache lifetime",
                                watch_limit);
  } else if (error == EMFILE) {
    telemetry::log_rate_limited(log_limiter,
                                "inotify instance limit reached (fs.inotify.max_user_instances); "
                                "falling back to a 1s cache lifetime");
  }
}

}  // namespace

void DependencySet::add(const std::shared_ptr<const Watch>& watch, std::string_view name) {
  if (!watch) {
    is_unwatched = true;
    return;
  }
  slots.push_back(FileWatcher::get_slot(watch->descriptor, name));
  if (watches.empty() || watches.back() != watch) watches.push_back(watch);
}

std::shared_ptr<const Watch> FileWatcher::add_watch(int fd, os::Inotify::Scope scope) const {
  const std::lock_guard lock(watch_mutex_);
  const int descriptor = inotify_.add_watch(fd, scope);
  if (descriptor < 0) {
    log_watch_failure(errno, watch_limit_);
    return nullptr;
  }
  auto found = watches_.find(descriptor);
  if (found == watches_.end()) {
    found = watches_.emplace(descriptor, std::make_shared<Watch>()).first;
    found->second->descriptor = descriptor;
    watch_count_ = watches_.size();
  }
  Watch& watch = *found->second;
  if (scope == os::Inotify::Scope::contents &&
      watch.reports_writes_since.load() == os::FileInfo::Time::max()) {
    watch.reports_writes_since = std::chrono::system_clock::now();
  }
  return found->second;
}

void FileWatcher::remove_unused_watches() const {
  std::vector<int> unused;
  {
    const std::lock_guard lock(watch_mutex_);
    for (const auto& [descriptor, watch] : watches_) {
      if (watch.use_count() == 1) unused.push_back(descriptor);
    }
  }
  for (std::size_t i = 0; i < unused.size(); ++i) {
    if (i % 1024 == 1023) drain();  // each removal queues an IN_IGNORED event
    const std::lock_guard lock(watch_mutex_);
    const auto found = watches_.find(unused[i]);
    if (found == watches_.end() || found->second.use_count() > 1) continue;
    inotify_.remove_watch(unused[i]);
    watches_.erase(found);
    watch_count_ = watches_.size();
  }
}

std::uint64_t FileWatcher::hash_name(int watch_descriptor, std::string_view name) {
  return util::hash_text(name, static_cast<std::uint64_t>(watch_descriptor) << 32);
}

void FileWatcher::drain() const {
  const std::lock_guard lock(event_mutex_);
  inotify_.read_events([this](const os::Inotify::Event& event) { handle_event(event); });
}

void FileWatcher::invalidate_slot(DependencySet::Slot slot) const {
  const std::lock_guard lock(event_mutex_);
  slots_[slot] = epoch_ + 1;
  ++epoch_;
}

void FileWatcher::invalidate_all() const {
  const std::lock_guard lock(event_mutex_);
  all_invalidated_at_ = epoch_ + 1;
  ++epoch_;
}

bool FileWatcher::has_changed_since(std::span<const DependencySet::Slot> slots, Epoch epoch) const {
  return all_invalidated_at_ > epoch ||
         std::ranges::any_of(slots, [&](DependencySet::Slot slot) { return slots_[slot] > epoch; });
}

std::optional<WriteRecord> FileWatcher::find_write_record(std::uint64_t name_hash) const {
  const std::lock_guard lock(event_mutex_);
  for (const auto* records : {&write_records_, &old_write_records_}) {
    if (const auto found = records->find(name_hash); found != records->end()) return found->second;
  }
  return std::nullopt;
}

void FileWatcher::handle_event(const os::Inotify::Event& event) const {
  if (event.kind == EventKind::queue_overflow) {
    static telemetry::LogRateLimiter log_limiter(1);
    telemetry::log_rate_limited(log_limiter,
                                "inotify event queue overflowed (fs.inotify.max_queued_events); "
                                "revalidating every cache entry");
    write_records_.clear();
    old_write_records_.clear();
  }
  if (event.kind == EventKind::queue_overflow || event.kind == EventKind::unmounted) {
    all_invalidated_at_ = epoch_ + 1;
  } else {
    slots_[get_slot(event.watch_descriptor, event.name)] = epoch_ + 1;
    slots_[get_slot(event.watch_descriptor, "")] = epoch_ + 1;
    if (event.kind != EventKind::attributes_changed) update_write_record(event);
  }
  ++epoch_;
}

void FileWatcher::update_write_record(const os::Inotify::Event& event) const try {
  const std::uint64_t name_hash = hash_name(event.watch_descriptor, event.name);
  WriteRecord record;
  for (auto* records : {&write_records_, &old_write_records_}) {
    if (const auto found = records->find(name_hash); found != records->end()) {
      record = found->second;
      records->erase(found);
    }
  }
  if (event.kind == EventKind::unlinked_or_created) return;

  record.last_event_at = std::chrono::system_clock::now();
  if (!record.is_open) record.opened_at = record.last_event_at;
  record.is_open = event.kind == EventKind::modified;
  if (write_records_.size() >= write_records_per_generation) {
    old_write_records_ = std::exchange(write_records_, {});
  }
  write_records_.emplace(name_hash, record);
} catch (const std::bad_alloc&) {
  // Without a record, a load waits for the file to be quiet.
}

}  // namespace prws::files
