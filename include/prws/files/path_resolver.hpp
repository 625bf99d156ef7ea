#pragma once

#include <atomic>
#include <cerrno>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "prws/files/file_watcher.hpp"
#include "prws/os/file.hpp"

namespace prws::files {

// Called before any call that may block on `device`. Throws if the device is at its thread limit.
using DeviceGuard = std::function<void(dev_t device)>;
inline void allow_any_device(dev_t /*device*/) {}

class DirectoryCache;

// An open directory. Once it and its ancestors are watched, other threads may share it, and only
// the atomic members change.
struct Directory {
  bool is_local() const { return file_system && file_system->is_local; }

  // A name in a local directory may be a mount point, whose server must not be contacted yet.
  std::optional<os::FileInfo> stat_file(const std::string& file_name) const {
    return os::stat_file_at(
        fd.get(), file_name,
        is_local() ? os::AttributeSync::use_cached : os::AttributeSync::revalidate);
  }

  std::shared_ptr<Directory> parent;
  std::string name;
  os::Descriptor fd;
  std::string path;  // without symlinks, with a trailing slash
  dev_t device = 0;
  FileWatcher::Epoch resolved_epoch = 0;            // read before its name was looked up
  std::optional<os::FileSystemTraits> file_system;  // set by the first lookup in it
  std::shared_ptr<const Watch> watch;
  std::atomic<bool> has_exact_names = false;  // false also if not yet checked
};

struct ResolvedPath {
  std::shared_ptr<Directory> directory;  // the result itself if `name` is empty, or else its parent
  std::string name;
  os::FileInfo info;
  int error = 0;

  bool is_directory() const { return error == 0 && name.empty(); }
  bool is_file() const { return error == 0 && info.is_regular(); }
  std::string get_path() const { return directory ? directory->path + name : "/"; }
};

inline bool is_not_found(int error) {
  return error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG;
}
inline bool is_transient(int error) { return os::is_resource_exhaustion(error) || error == EAGAIN; }

// Resolves paths one name at a time and follows symlinks itself, so that it knows the real path and
// every name that could change it. A directory is watched before it is read. The kernel never
// follows a symlink for it, so replacing a component with one cannot redirect it.
class PathResolver {
 public:
  PathResolver(const FileWatcher& watcher, DependencySet& dependencies,
               DeviceGuard enter_device = allow_any_device,
               DirectoryCache* directory_cache = nullptr)
      : watcher_(watcher),
        dependencies_(dependencies),
        enter_device_(std::move(enter_device)),
        directory_cache_(directory_cache) {
    dependencies.slots.reserve(12);  // a typical path and its precompressed files
    dependencies.watches.reserve(6);
  }

  // Resolves `path`, which is relative to `start` unless it is absolute.
  ResolvedPath find(const std::shared_ptr<Directory>& start, std::string_view path);

  // Resolves an absolute path from the config, without watching for writes to files.
  ResolvedPath find_configured_path(std::string_view path);

  // From now on, a name that a file system matches only by folding it is not found.
  void require_exact_names() { requires_exact_names_ = true; }
  bool has_seen_name_folding() const { return has_seen_name_folding_; }

  void depend_on_all_names(const std::shared_ptr<Directory>& directory) {
    add_dependency(directory, "");
  }

  // Call before reading `target`, because a later lookup may have entered another device.
  void enter_device(const ResolvedPath& target) const { enter_device_(target.directory->device); }

  // The errno of a lookup that lacked descriptors or memory. If it is not 0, no result is valid.
  int get_transient_error() const { return transient_error_; }

 private:
  ResolvedPath make_error(std::shared_ptr<Directory> directory, std::string name, int error);
  ResolvedPath open_directory(const std::shared_ptr<Directory>& parent, const std::string& name,
                              dev_t device);
  ResolvedPath open_root();
  ResolvedPath resolve_path(std::shared_ptr<Directory> start, std::string_view path,
                            unsigned& symlink_count);
  ResolvedPath resolve_name(const std::shared_ptr<Directory>& parent, std::string name,
                            unsigned& symlink_count);
  int check_spelling(Directory& parent, std::string& name);
  std::shared_ptr<Directory> find_cached_directory(const std::shared_ptr<Directory>& parent,
                                                   const std::string& name) const;
  void add_dependency(const std::shared_ptr<Directory>& directory, std::string_view name);

  const FileWatcher& watcher_;
  DependencySet& dependencies_;
  DeviceGuard enter_device_;
  DirectoryCache* directory_cache_;
  const FileWatcher::Epoch start_epoch_ = watcher_.get_epoch();
  int transient_error_ = 0;
  bool is_configured_path_ = false;
  bool requires_exact_names_ = false;
  bool has_seen_name_folding_ = false;
  std::shared_ptr<Directory> root_;
};

}  // namespace prws::files
