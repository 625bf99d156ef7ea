#include "prws/files/path_resolver.hpp"

#include <fcntl.h>

#include <cerrno>
#include <climits>

#include "prws/files/directory_cache.hpp"
#include "prws/util/text.hpp"

namespace prws::files {
namespace {

constexpr unsigned max_symlinks = 40;  // as in the kernel

ResolvedPath to_resolved_path(std::shared_ptr<Directory> directory) {
  return {std::move(directory), {}, {}, 0};
}

std::string swap_case(std::string name) {
  for (char& c : name) {
    if (util::to_lower(c) >= 'a' && util::to_lower(c) <= 'z') c ^= 'a' - 'A';
  }
  return name;
}

// Whether a file system could match `name` to another name other than by ASCII case: by Unicode
// folding or normalisation, as a short name or stream name, or by dropping a trailing dot or space.
bool may_be_alias(std::string_view name) {
  return name.ends_with('.') || name.ends_with(' ') || std::ranges::any_of(name, [](char c) {
           return static_cast<unsigned char>(c) >= 0x80 || c == '~' || c == ':' || c == '\\';
         });
}

bool is_shareable(const Directory* directory) {
  return directory == nullptr || (directory->watch && is_shareable(directory->parent.get()));
}

}  // namespace

ResolvedPath PathResolver::find(const std::shared_ptr<Directory>& start, std::string_view path) {
  unsigned symlink_count = 0;
  return resolve_path(start, path, symlink_count);
}

ResolvedPath PathResolver::find_configured_path(std::string_view path) {
  is_configured_path_ = true;
  ResolvedPath result = find(nullptr, path);
  is_configured_path_ = false;
  return result;
}

ResolvedPath PathResolver::make_error(std::shared_ptr<Directory> directory, std::string name,
                                      int error) {
  if (is_transient(error)) transient_error_ = error;
  return {std::move(directory), std::move(name), {}, error};
}

ResolvedPath PathResolver::open_directory(const std::shared_ptr<Directory>& parent,
                                          const std::string& name, dev_t device) {
  std::string path = parent ? parent->path + name + "/" : "/";
  if (path.size() > PATH_MAX) return make_error(parent, name, ENAMETOOLONG);
  os::Descriptor fd = os::open_directory_at(parent ? parent->fd.get() : AT_FDCWD, name);
  if (!fd) return make_error(parent, name, errno);
  auto directory = std::make_shared<Directory>();
  directory->parent = parent;
  directory->name = name;
  directory->fd = std::move(fd);
  directory->path = std::move(path);
  directory->device = device;
  directory->resolved_epoch = start_epoch_;
  if (parent && parent->device == device) directory->file_system = parent->file_system;
  return to_resolved_path(std::move(directory));
}

ResolvedPath PathResolver::open_root() {
  if (!root_) root_ = find_cached_directory(nullptr, "/");
  if (root_) return to_resolved_path(root_);
  const auto info = os::stat_file("/");
  ResolvedPath result =
      info ? open_directory(nullptr, "/", info->device) : make_error(nullptr, "/", errno);
  root_ = result.directory;
  return result;
}

// The directory that an earlier lookup found under `name`, if the name has had no event since.
std::shared_ptr<Directory> PathResolver::find_cached_directory(
    const std::shared_ptr<Directory>& parent, const std::string& name) const {
  if (directory_cache_ == nullptr || (parent && !parent->watch)) return nullptr;
  auto cached = directory_cache_->find(parent.get(), name);
  if (!cached) return nullptr;
  const auto slot = FileWatcher::get_slot(parent ? parent->watch->descriptor : 0, name);
  return watcher_.has_changed_since({&slot, 1}, cached->resolved_epoch) ? nullptr : cached;
}

ResolvedPath PathResolver::resolve_path(std::shared_ptr<Directory> start, std::string_view path,
                                        unsigned& symlink_count) {
  const bool must_be_directory = path.ends_with('/');
  ResolvedPath result = path.starts_with('/') ? open_root() : to_resolved_path(std::move(start));
  while (!path.empty() && result.is_directory()) {
    const std::string_view name = util::take_until(path, '/');
    if (name == "..") {
      if (result.directory->parent) result = to_resolved_path(result.directory->parent);
    } else if (!name.empty() && name != ".") {
      result = resolve_name(result.directory, std::string(name), symlink_count);
    }
  }
  if (result.error == 0 && !result.is_directory() && (must_be_directory || !path.empty())) {
    result.error = ENOTDIR;
  }
  return result;
}

ResolvedPath PathResolver::resolve_name(const std::shared_ptr<Directory>& parent, std::string name,
                                        unsigned& symlink_count) {
  add_dependency(parent, name);
  std::shared_ptr<Directory> cached = find_cached_directory(parent, name);
  const auto info = cached ? os::FileInfo() : parent->stat_file(name);
  if (!info) return make_error(parent, name, errno);
  if (const int error = check_spelling(*parent, name)) return make_error(parent, name, error);
  if (cached) {
    return cached->name == name ? to_resolved_path(std::move(cached))
                                : open_directory(parent, name, cached->device);
  }
  if (info->is_directory()) return open_directory(parent, name, info->device);
  if (!info->is_symlink()) {
    // This directory gets no event for a write through another hard link or to a bind mount.
    dependencies_.is_unwatched |=
        !is_configured_path_ && (info->links > 1 || info->device != parent->device);
    return {parent, std::move(name), *info, 0};
  }
  if (++symlink_count > max_symlinks) return make_error(parent, name, ELOOP);
  const auto target = os::read_link_at(parent->fd.get(), name);
  if (target) return resolve_path(parent, *target, symlink_count);
  // EINVAL: the name stopped being a symlink between the two calls.
  return errno == EINVAL ? resolve_name(parent, name, symlink_count)
                         : make_error(parent, name, errno);
}

// Rules match the real path as text, so `name`, which exists, must be spelled as it is stored.
// Returns an errno if it is not. In a configured path, a difference in case is corrected instead.
int PathResolver::check_spelling(Directory& parent, std::string& name) {
  // A short name such as GIT~1 would bypass the rule for dot files on any site.
  if (!requires_exact_names_ && name.find('~') == std::string::npos) return 0;
  if (parent.has_exact_names) return 0;
  if (parent.is_local() && os::has_exact_names(parent.fd.get())) {
    parent.has_exact_names = true;
    return 0;
  }
  const std::string swapped = swap_case(name);
  const bool ignores_case = swapped != name && (parent.stat_file(swapped) || errno != ENOENT);
  has_seen_name_folding_ |= ignores_case;
  if (!ignores_case && !may_be_alias(name)) return 0;

  std::string stored_name;
  const bool is_scanned = os::scan_directory(parent.fd.get(), [&](std::string_view entry) {
    if (util::equals_ignore_case(entry, name)) stored_name = entry;
    return entry != name;
  });
  if (is_configured_path_) {
    if (!stored_name.empty()) name = stored_name;
    return 0;
  }
  if (!is_scanned) return errno;
  return stored_name == name ? 0 : ENOENT;
}

void PathResolver::add_dependency(const std::shared_ptr<Directory>& directory,
                                  std::string_view name) {
  using Scope = os::Inotify::Scope;
  enter_device_(directory->device);
  const int fd = directory->fd.get();
  if (!directory->file_system) directory->file_system = os::get_file_system_traits(fd);

  const Scope scope = is_configured_path_ ? Scope::names : Scope::contents;
  if (directory->watch) {
    const bool needs_upgrade =
        scope == Scope::contents &&
        directory->watch->reports_writes_since.load() == os::FileInfo::Time::max();
    if (needs_upgrade && !watcher_.add_watch(fd, scope)) dependencies_.is_unwatched = true;
  } else if (directory->is_local()) {
    directory->watch = watcher_.add_watch(fd, scope);
    if (directory_cache_ != nullptr && is_shareable(directory.get())) {
      directory_cache_->insert(directory);
    }
  }
  dependencies_.add(directory->watch, name);
}

}  // namespace prws::files
