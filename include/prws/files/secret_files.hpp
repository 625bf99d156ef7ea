#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "prws/files/path_resolver.hpp"
#include "prws/os/clock.hpp"
#include "prws/routing/router.hpp"

namespace prws::files {

// Recognises the server's private keys, password files and config file by device and inode, so that
// no link or mount leads to them. A file stays secret after it is replaced or leaves the config.
// Thread-safe. `contains` and `refresh` may block.
class SecretFiles {
 public:
  explicit SecretFiles(const FileWatcher& watcher) : watcher_(watcher) {}

  // The next `contains` uses the paths of `router`.
  void set_router(std::shared_ptr<const routing::Router> router);

  bool is_empty() const { return !has_paths_; }

  // `path` is the real path of the file that `info` describes.
  bool contains(const std::string& path, const os::FileInfo& info);

  // Resolves the paths that have had an event again.
  void refresh();

  // The slot that is invalidated when this file becomes secret.
  static DependencySet::Slot get_slot(const os::FileInfo& info);

 private:
  // The creation time distinguishes files that have had the same inode number.
  using FileId = std::tuple<dev_t, ino_t, os::FileInfo::Time>;

  struct Secret {
    std::string configured_path;
    std::string real_path = {};
    std::optional<FileId> id = {};
    std::optional<dev_t> device = {};  // empty if it may have moved to any device
    DependencySet dependencies = {};
    FileWatcher::Epoch resolved_epoch = 0;
    os::FileInfo::Time polled_at = {};
  };

  Secret resolve_secret(const std::string& path, DirectoryCache* directory_cache) const;
  void replace_secret(Secret& secret, Secret replacement);
  void forget_secret(const Secret& secret);
  void refresh_locked();
  void poll_unwatched(std::unique_lock<std::mutex>& lock, const os::FileInfo& candidate);

  const FileWatcher& watcher_;

  std::mutex router_mutex_;  // never held during I/O
  std::shared_ptr<const routing::Router> pending_router_;
  std::atomic<bool> has_paths_ = false;

  std::mutex mutex_;
  std::map<std::string, Secret> secrets_;  // by configured path
  std::set<std::string> unwatched_paths_;
  std::multiset<std::string> real_paths_;
  std::multiset<FileId> current_ids_;
  std::set<FileId> former_ids_;
  FileWatcher::Epoch checked_epoch_ = 0;
};

}  // namespace prws::files
