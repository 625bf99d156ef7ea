#include "prws/files/snapshot.hpp"

#include <cerrno>
#include <thread>

#include "prws/files/version_reader.hpp"

namespace prws::files {
namespace {

using WriteState = WriteDetector::State;

// A file that changed this recently may change again within one tick of its timestamps.
constexpr Duration max_timestamp_granularity = 2s;
constexpr Duration content_check_interval = 5s;
// No request waits for a background snapshot, so it can always allow for stores through mmap.
constexpr Duration background_stability = 50ms;

// Until when an equal `info` proves that content which was read just now is still current.
Instant get_trust_deadline(const os::FileInfo& info, const WriteEventSource& source) {
  if (!may_change_silently(info, source)) return Instant::max();
  if (get_age(info.changed) < max_timestamp_granularity) return Instant::min();
  return Clock::now() + content_check_interval;
}

WriteEventSource get_write_event_source(const ResolvedPath& file, const FileWatcher& watcher) {
  const Directory& directory = *file.directory;
  WriteEventSource source;
  source.has_writeback = directory.file_system->has_writeback;
  if (directory.watch) {
    source.watcher = &watcher;
    source.name_hash = FileWatcher::hash_name(directory.watch->descriptor, file.name);
    source.watched_since = directory.watch->reports_writes_since;
  }
  return source;
}

void set_version(Body& body, VersionReader::Version& version, const WriteEventSource& source) {
  body.hash = std::move(version.hash);
  body.version = version.info;
  body.write_events = source;
  body.is_growing = version.is_growing;
  body.trusted_until = get_trust_deadline(version.info, source);
}

}  // namespace

std::shared_ptr<const Body> read_body(os::Descriptor fd, const ResolvedPath& file,
                                      const FileWatcher& watcher, CacheMemory& memory,
                                      const ReadOptions& options) {
  const auto info = os::stat_file(fd.get());
  if (!info) return nullptr;
  if (!info->is_regular()) {  // it was replaced after the lookup
    errno = EAGAIN;
    return nullptr;
  }
  const std::shared_ptr<const Body>& previous = options.previous;
  if (previous && options.may_trust_timestamps && previous->version == *info &&
      Clock::now() < previous->trusted_until.load()) {
    return previous;
  }

  const WriteEventSource source = get_write_event_source(file, watcher);
  auto version = VersionReader(fd.get(), source, memory, {previous.get()}).read_version(info);
  if (!version) return nullptr;
  const std::shared_ptr<Body> body = std::move(version->body);
  if (!body) {
    previous->trusted_until = get_trust_deadline(version->info, source);
    return previous;
  }
  if (!body->is_snapshot()) {
    if (!options.may_keep_open) {
      errno = EMFILE;
      return nullptr;
    }
    if (!file.directory->is_local()) body->kind = Body::Kind::remote_file;
    body->path = os::get_open_file_path(fd.get());
    body->fd = std::move(fd);
  }
  set_version(*body, *version, source);
  return body;
}

std::shared_ptr<const Body> create_snapshot(const Body& body, CacheMemory& memory,
                                            unsigned max_percent) {
  const auto info = os::stat_file(body.fd.get());
  if (info != body.version) return nullptr;
  VersionReader reader(body.fd.get(), body.write_events, memory,
                       {nullptr, body.size, max_percent, background_stability});
  auto version = reader.read_version(info);
  if (!version || !version->body->is_snapshot() || version->info != body.version ||
      (!body.hash.empty() && body.hash != version->hash)) {
    return nullptr;
  }
  Body& snapshot = *version->body;
  set_version(snapshot, *version, body.write_events);
  if (snapshot.extent && !snapshot.extent->shares_slab())
    snapshot.extent->file.unmap_pages(body.size);
  return std::move(version->body);
}

bool is_current_version(const Body& body, const std::string& path) {
  if (os::stat_file(path) != body.version) return false;
  if (body.hash.empty() || Clock::now() < body.trusted_until.load()) return true;
  const Instant trusted_until = get_trust_deadline(body.version, body.write_events);
  const os::Descriptor fd = os::open_file(path);
  if (!fd || hash_file(fd.get(), body.size) != body.hash) return false;
  body.trusted_until = trusted_until;
  return true;
}

bool wait_for_writer(const Body& body) {
  const Instant deadline = Clock::now() + 1s;
  WriteDetector detector(body.fd.get(), body.write_events);
  bool was_truncated = false;
  while (const auto info = os::stat_file(body.fd.get())) {
    was_truncated |= info->size < body.size;
    const WriteState state = detector.observe(*info);
    if (detector.has_grown() && !was_truncated) return true;
    if (state == WriteState::complete && detector.is_unchanged(*info).value_or(false)) return true;
    // A log whose writer is idle keeps its size for the whole wait.
    if (Clock::now() >= deadline) return info->size > body.size && get_age(info->modified) >= 1s;
    std::this_thread::sleep_for(VersionReader::max_poll_interval);
  }
  return false;
}

}  // namespace prws::files
