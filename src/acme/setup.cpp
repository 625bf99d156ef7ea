#include "prws/acme/setup.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "prws/acme/error.hpp"
#include "prws/acme/hosts.hpp"
#include "prws/acme/storage.hpp"
#include "prws/os/file.hpp"
#include "prws/os/process.hpp"
#include "prws/os/timeout.hpp"
#include "prws/tls/client_context.hpp"

namespace prws::acme {
namespace {

// The user may own the parent, so a symlink that replaces the new directory is not followed.
void create_directory_for_user(const std::string& path, const os::User& user) {
  if (::mkdir(path.c_str(), 0700) != 0) return;
  const os::Descriptor directory(
      ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!directory || ::fchown(directory.get(), user.id, user.group) != 0) ::rmdir(path.c_str());
}

// The result ends with a slash. The directory need not exist.
std::string resolve_directory(const std::string& path) {
  os::report_progress(path);
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(path, error);
  return (error ? std::filesystem::path(path) : resolved) / "";
}

void check_storage_is_not_served(const config::Settings& settings) {
  const std::string storage = resolve_directory(settings.get_acme_storage_directory());
  for (const auto& site : settings.sites->get_sites()) {
    std::vector<std::string> directories = site->symlink_targets;
    if (!site->root.empty()) directories.push_back(site->root);
    for (const auto& [prefix, directory] : site->mounts) directories.push_back(directory);
    for (const std::string& directory : directories) {
      const std::string served = resolve_directory(directory);
      if (!storage.starts_with(served) && !served.starts_with(storage)) continue;
      throw std::runtime_error(
          fmt::format("state_directory: {} holds private keys, and overlaps {}, which a site "
                      "serves; use a directory outside every root, mount and symlink target",
                      storage, directory));
    }
  }
}

// Throws Error.
void check_storage_is_usable(const Storage& storage, bool will_root_create_storage) {
  os::report_progress(storage.get_root());
  std::filesystem::path path = storage.get_root();
  while (!os::stat_file(path) && errno == ENOENT) path = path.parent_path();
  if (path != storage.get_root() && will_root_create_storage) return;
  if (::access((path / "").c_str(), W_OK | X_OK) != 0) {
    throw Error(ErrorReason::storage,
                fmt::format("cannot write to {}: {}; no certificate can be obtained until {} is a "
                            "directory that the server's user may write to",
                            path.string(), os::describe_errno(errno), storage.get_root()));
  }
  storage.check_format_version();
}

}  // namespace

void create_storage_for_user(const config::Settings& settings) {
  if (!settings.acme.agree_tos || settings.user.empty() || ::geteuid() != 0) return;
  const os::User user = os::User::find_by_name(settings.user);
  const std::filesystem::path storage = settings.get_acme_storage_directory();
  std::error_code ignored_error;
  std::filesystem::create_directories(storage.parent_path().parent_path(), ignored_error);
  create_directory_for_user(storage.parent_path(), user);
  create_directory_for_user(storage, user);
}

void check_files(const config::Settings& settings) {
  if (!settings.acme.agree_tos) return;
  check_storage_is_not_served(settings);
  if (settings.acme.ca_file.empty()) return;
  os::report_progress(settings.acme.ca_file);
  try {
    const tls::ClientContext context(settings.acme.ca_file);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("acme.ca_file: {}", error.what()));
  }
}

std::vector<std::string> list_warnings(const config::Settings& settings,
                                       bool will_root_create_storage) {
  if (!settings.acme.agree_tos) return {};
  std::vector<std::string> warnings = list_host_warnings(settings);
  try {
    check_storage_is_usable(Storage(settings), will_root_create_storage);
  } catch (const Error& error) {
    warnings.push_back(fmt::format("state_directory: {}", error.what()));
  }
  return warnings;
}

}  // namespace prws::acme
