#include "prws/acme/storage.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "prws/acme/encoding.hpp"
#include "prws/acme/error.hpp"
#include "prws/os/file.hpp"
#include "prws/os/timeout.hpp"
#include "prws/util/number.hpp"

namespace prws::acme {
namespace {

constexpr unsigned format_version = 1;
constexpr std::uint64_t max_state_file_size = 2 << 20;

// Throws Error with errno unless `has_succeeded`.
void check_storage_call(bool has_succeeded, std::string_view action, const std::string& path) {
  if (has_succeeded) return;
  throw Error(ErrorReason::storage, fmt::format("cannot {} {} (state_directory): {}", action, path,
                                                os::describe_errno(errno)));
}

std::string get_parent_directory(const std::string& path) {
  return std::filesystem::path(path).parent_path();
}

os::Descriptor open_directory(const std::string& path) {
  return os::Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// Makes the entry of `path` durable. Some file systems do not support that, so errors are ignored.
void sync_parent_directory(const std::string& path) {
  if (const os::Descriptor directory = open_directory(get_parent_directory(path)))
    ::fsync(directory.get());
}

void create_private_directories(const std::string& path) {
  if (os::stat_file(path)) return;
  if (errno == ENOENT) create_private_directories(get_parent_directory(path));
  check_storage_call(::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST, "create", path);
  sync_parent_directory(path);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

}  // namespace

// Opening the directory makes NFS revalidate the names that it has cached, including missing ones.
std::optional<std::string> read_state_file(const std::string& path) {
  os::report_progress(path);
  open_directory(get_parent_directory(path));
  const os::Descriptor file = os::open_file(path);
  if (!file && errno == ENOENT) return std::nullopt;
  const auto info = file ? os::stat_file(file.get()) : std::nullopt;
  check_storage_call(info.has_value(), "read", path);
  // The limit exceeds every valid file, so the caller finds truncated content invalid.
  std::string content(std::min(info->size, max_state_file_size), '\0');
  check_storage_call(os::read_exactly(file.get(), 0, content), "read", path);
  return content;
}

Storage::Storage(const config::Settings& settings)
    : root_(settings.get_acme_storage_directory()),
      http_challenge_directory_(settings.get_http_challenge_directory()),
      ca_id_(fmt::format(
          "{}-{}",
          config::HttpsUrl::parse(settings.acme.directory).value().origin.host.substr(0, 64),
          encode_base64url(compute_sha256(settings.acme.directory)).substr(0, 8))) {}

std::string Storage::get_account_key_path() const {
  return fmt::format("{}/accounts/{}.pem", root_, ca_id_);
}

std::string Storage::get_certificate_path(const std::string& host) const {
  return fmt::format("{}/certificates/{}/{}.pem", root_, host, ca_id_);
}

std::string Storage::get_record_path(const std::string& host) const {
  return fmt::format("{}/certificates/{}/{}.json", root_, host, ca_id_);
}

std::string Storage::get_http_challenge_path(const std::string& token) const {
  return fmt::format("{}/{}", http_challenge_directory_, token);
}

std::string Storage::get_tls_challenge_path(const std::string& host) const {
  return fmt::format("{}/tls-alpn-01/{}", root_, host);
}

std::vector<std::string> Storage::list_certificate_paths(const std::string& host) const {
  std::vector<std::string> paths = list_directory(get_parent_directory(get_certificate_path(host)));
  std::erase_if(paths, [](const std::string& path) { return !path.ends_with(".pem"); });
  return paths;
}

bool Storage::check_format_version() const {
  const std::string text = read_state_file(root_ + "/format").value_or("");
  const unsigned version =
      util::parse_number<unsigned>(text.substr(0, text.find('\n'))).value_or(0);
  if (version <= format_version) return version == format_version;
  throw Error(ErrorReason::storage,
              fmt::format("{} has format version {}, and this prws supports {}: upgrade prws, or "
                          "use another state_directory",
                          root_, version, format_version));
}

std::optional<StorageWriter> StorageWriter::try_lock(const Storage& storage) {
  const std::string& root = storage.get_root();
  create_private_directories(root);
  const std::string lock_path = root + "/lock";
  os::Descriptor lock(::open(lock_path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  check_storage_call(static_cast<bool>(lock), "open", lock_path);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    check_storage_call(errno == EWOULDBLOCK, "lock", lock_path);
    return std::nullopt;
  }

  const bool has_version = storage.check_format_version();
  StorageWriter writer(std::move(lock), root + "/tmp");
  for (const std::string& directory :
       {writer.temporary_directory_, storage.http_challenge_directory_,
        get_parent_directory(storage.get_tls_challenge_path("*"))}) {
    create_private_directories(directory);
    for (const std::string& path : list_directory(directory)) ::unlink(path.c_str());
  }
  if (!has_version) writer.write_file(root + "/format", fmt::format("{}\n", format_version));
  return writer;
}

void StorageWriter::write_file(const std::string& path, std::string_view content) const {
  create_private_directories(get_parent_directory(path));
  std::string temporary_path = temporary_directory_ + "/XXXXXX";
  const os::Descriptor file(::mkostemp(temporary_path.data(), O_CLOEXEC));
  check_storage_call(static_cast<bool>(file), "create a file in", temporary_directory_);
  try {
    check_storage_call(os::write_all(file.get(), content).empty() && ::fsync(file.get()) == 0 &&
                           ::rename(temporary_path.c_str(), path.c_str()) == 0,
                       "write", path);
  } catch (const Error&) {
    ::unlink(temporary_path.c_str());
    throw;
  }
  sync_parent_directory(path);
}

}  // namespace prws::acme
