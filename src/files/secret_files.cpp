#include "prws/files/secret_files.hpp"

#include "prws/files/directory_cache.hpp"
#include "prws/files/write_detector.hpp"

namespace prws::files {
namespace {

constexpr std::size_t max_former_secrets = 65'536;
constexpr std::size_t max_open_directories = 16;
constexpr Duration secret_poll_interval = 1s;

auto get_file_id(const os::FileInfo& info) {
  return std::tuple(info.device, info.inode, info.created);
}

DependencySet::Slot get_inode_slot(ino_t inode) {
  return FileWatcher::get_slot(-1, {reinterpret_cast<const char*>(&inode), sizeof inode});
}

}  // namespace

DependencySet::Slot SecretFiles::get_slot(const os::FileInfo& info) {
  return get_inode_slot(info.inode);
}

void SecretFiles::set_router(std::shared_ptr<const routing::Router> router) {
  if (!router->get_secret_files().empty()) has_paths_ = true;
  const std::lock_guard lock(router_mutex_);
  pending_router_.swap(router);
}

bool SecretFiles::contains(const std::string& path, const os::FileInfo& info) {
  if (!has_paths_) return false;
  watcher_.drain();
  std::unique_lock lock(mutex_);
  refresh_locked();
  poll_unwatched(lock, info);
  // The path covers the moment between a rename and its event.
  const FileId id = get_file_id(info);
  return current_ids_.contains(id) || former_ids_.contains(id) || real_paths_.contains(path);
}

void SecretFiles::refresh() {
  if (!has_paths_) return;
  const std::lock_guard lock(mutex_);
  refresh_locked();
}

void SecretFiles::refresh_locked() {
  std::unique_lock router_lock(router_mutex_);
  const std::shared_ptr<const routing::Router> router = pending_router_;
  router_lock.unlock();
  const FileWatcher::Epoch epoch = watcher_.get_epoch();
  if (!router && epoch == checked_epoch_) return;

  DirectoryCache directory_cache;
  directory_cache.set_limit(max_open_directories);
  if (router) {
    const auto& configured = router->get_secret_files();
    const std::set<std::string> paths(configured.begin(), configured.end());
    std::erase_if(secrets_, [&](const auto& item) {
      if (!paths.contains(item.first)) forget_secret(item.second);
      return !paths.contains(item.first);
    });
    for (const std::string& path : paths) {
      replace_secret(secrets_[path], resolve_secret(path, &directory_cache));
    }
    router_lock.lock();
    if (pending_router_ == router) pending_router_.reset();
    router_lock.unlock();
  }
  for (auto& [path, secret] : secrets_) {
    if (!watcher_.has_changed_since(secret.dependencies.slots, secret.resolved_epoch)) continue;
    if (secret.dependencies.is_unwatched) {
      // Its mount may hang, so it is resolved without the lock.
      secret.device.reset();
      secret.resolved_epoch = epoch;
    } else {
      replace_secret(secret, resolve_secret(path, &directory_cache));
    }
  }
  checked_epoch_ = epoch;
}

// Only secrets on the device of `candidate` are polled, so a hung mount delays no other mount.
void SecretFiles::poll_unwatched(std::unique_lock<std::mutex>& lock,
                                 const os::FileInfo& candidate) {
  const os::FileInfo::Time now = std::chrono::system_clock::now();
  std::vector<std::pair<std::string, std::optional<FileId>>> due;
  for (const std::string& path : unwatched_paths_) {
    Secret& secret = secrets_.at(path);
    const bool is_outdated = std::chrono::abs(now - secret.polled_at) >= secret_poll_interval ||
                             candidate.changed + secret_poll_interval >= secret.polled_at;
    if (secret.device && (secret.device != candidate.device || !is_outdated)) continue;
    due.emplace_back(path, secret.device ? secret.id : std::nullopt);
    if (!secret.device) secret.device = candidate.device;
  }
  for (const auto& [path, id] : due) {
    lock.unlock();
    const auto info = id ? os::stat_file(path) : std::nullopt;
    std::optional<Secret> replacement;
    if (!info || get_file_id(*info) != id) replacement = resolve_secret(path, nullptr);
    lock.lock();
    const auto found = secrets_.find(path);
    if (found == secrets_.end()) continue;
    if (replacement) replace_secret(found->second, std::move(*replacement));
    found->second.polled_at = now;
  }
}

SecretFiles::Secret SecretFiles::resolve_secret(const std::string& path,
                                                DirectoryCache* directory_cache) const {
  Secret secret{path};
  secret.resolved_epoch = watcher_.get_epoch();
  secret.polled_at = std::chrono::system_clock::now();
  PathResolver resolver(watcher_, secret.dependencies, allow_any_device, directory_cache);
  const ResolvedPath file = resolver.find_configured_path(path);
  secret.real_path = file.get_path();
  // stat needs no descriptor, so it succeeds where the resolver has run out of them.
  const auto info = file.error == 0 ? file.info : os::stat_file(path);
  if (info) {
    secret.id = get_file_id(*info);
    secret.device = info->device;
  } else if (file.directory) {
    secret.device = file.directory->device;
  }
  secret.dependencies.is_unwatched |= resolver.get_transient_error() != 0;
  return secret;
}

void SecretFiles::replace_secret(Secret& secret, Secret replacement) {
  const bool is_new_file = replacement.id && replacement.id != secret.id;
  const bool was_resolved = !secret.configured_path.empty();
  forget_secret(secret);
  secret = std::move(replacement);
  real_paths_.insert(secret.real_path);
  if (secret.id) current_ids_.insert(*secret.id);
  if (secret.dependencies.is_unwatched) unwatched_paths_.insert(secret.configured_path);
  if (is_new_file && was_resolved)
    watcher_.invalidate_slot(get_inode_slot(std::get<1>(*secret.id)));
}

void SecretFiles::forget_secret(const Secret& secret) {
  unwatched_paths_.erase(secret.configured_path);
  real_paths_.extract(secret.real_path);
  if (!secret.id) return;
  current_ids_.extract(*secret.id);
  // Without a creation time, an unrelated file that reuses the inode number would match.
  if (std::get<2>(*secret.id) == os::FileInfo::Time()) return;
  if (former_ids_.size() == max_former_secrets) former_ids_.erase(former_ids_.begin());
  former_ids_.insert(*secret.id);
}

}  // namespace prws::files
