#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <mutex>
#include <string>

#include "prws/files/path_resolver.hpp"

namespace prws::files {

// Recently resolved, watched directories. Opening and watching each of them again would be half of
// the cost of a load. They keep their mounts busy and hide new mounts, so the owner clears the
// cache every second. Thread-safe.
class DirectoryCache {
 public:
  void set_limit(std::size_t directory_count) { limit_ = directory_count; }

  std::shared_ptr<Directory> find(const Directory* parent, const std::string& name) const {
    const std::lock_guard lock(mutex_);
    const auto found = directories_.find({parent, name});
    return found != directories_.end() ? found->second : nullptr;
  }

  // Closing a directory may block, so these two release it after the lock.
  void insert(std::shared_ptr<Directory> directory) {
    const std::lock_guard lock(mutex_);
    if (directories_.size() >= limit_) return;
    directories_[{directory->parent.get(), directory->name}].swap(directory);
  }
  void clear() {
    Map removed;
    const std::lock_guard lock(mutex_);
    directories_.swap(removed);
  }

 private:
  // A directory keeps its parent alive, so the address in the key cannot be reused.
  using Map = boost::unordered_flat_map<std::pair<const Directory*, std::string>,
                                        std::shared_ptr<Directory>>;

  std::atomic<std::size_t> limit_ = 0;
  mutable std::mutex mutex_;
  Map directories_;
};

}  // namespace prws::files
