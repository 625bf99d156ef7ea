#include "prws/files/password_verdict.hpp"

#include "prws/files/credentials.hpp"
#include "prws/files/write_detector.hpp"

namespace prws::files {
namespace {

// Null if the file cannot be read.
std::shared_ptr<PasswordFileVersion> read_password_file_version(const std::string& path,
                                                                bool always_hash) {
  // Opening makes NFS revalidate the attributes.
  const os::Descriptor fd = os::open_file(path);
  const auto info = fd ? os::stat_file(fd.get()) : std::nullopt;
  if (!info) return nullptr;
  std::optional<std::string> hash = "";
  if (always_hash || get_age(info->changed) < open_writer_timeout) {
    hash = hash_file(fd.get(), info->size);
  }
  if (!hash) return nullptr;
  return std::make_shared<PasswordFileVersion>(PasswordFileVersion{*info, std::move(*hash)});
}

}  // namespace

Resource load_verdict(const routing::Router& router, const CacheKey& key,
                      const LoadContext& context) {
  const std::string* path = router.find_password_file(key.scope);
  if (path == nullptr) {
    return make_transient_error(http::Status::unavailable, "a reload removed the auth.file");
  }
  // The version is read first, so that a change during the check prevents a renewal.
  auto version = read_password_file_version(*path, false);
  Resource verdict = check_password(*path, key.text, context.watcher);
  if (verdict.status == http::Status::ok) verdict.password_file = std::move(version);
  return verdict;
}

std::optional<Resource> renew_verdict(const routing::Router& router, const CacheKey& key,
                                      const LoadContext& context) {
  const std::string* path = router.find_password_file(key.scope);
  if (path == nullptr) return std::nullopt;
  const PasswordFileVersion& previous = *context.previous->password_file;
  Resource verdict;
  PathResolver(context.watcher, verdict.dependencies, context.enter_device, context.directory_cache)
      .find(nullptr, *path);

  const bool is_recent = get_age(previous.info.changed) < open_writer_timeout;
  auto current = read_password_file_version(*path, !previous.hash.empty());
  if (!current || current->info != previous.info || current->hash != previous.hash) {
    return std::nullopt;
  }
  if (!is_recent) current->hash.clear();
  verdict.user = context.previous->user;
  verdict.password_file = std::move(current);
  return verdict;
}

}  // namespace prws::files
