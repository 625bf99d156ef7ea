#include "prws/routing/password_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "prws/routing/password_hash.hpp"
#include "prws/util/hash.hpp"
#include "prws/util/text.hpp"

namespace prws::routing {
namespace {

constexpr std::size_t max_line_warnings = 20;
constexpr std::size_t max_printed_user_size = 64;

// That of the coarsest file system. Two writes within it may leave the same timestamps.
constexpr std::chrono::seconds timestamp_granularity{2};

// Adds the user of `line` to `table`. Returns why the line is ignored, or an empty string. The
// result never includes text that could be a password.
std::string add_user(UserTable& table, std::string_view line) {
  const bool has_colon = line.find(':') != std::string_view::npos;
  const std::string_view user = util::trim_whitespace(util::take_until(line, ':'));
  if (!has_colon || user.empty() || user.find('\0') != std::string_view::npos) {
    return "expected USER:HASH in UTF-8, as `htpasswd -B` writes it";
  }
  const std::string_view printed_user = user.substr(0, max_printed_user_size);
  const auto [entry, is_new] = table.hashes.try_emplace(std::string(user));
  if (!is_new) return fmt::format("user \"{}\" is repeated; the first line applies", printed_user);

  std::string hash(util::trim_whitespace(util::take_until(line, ':')));  // a comment may follow
  if (const std::string_view reason = diagnose_hash(hash); !reason.empty()) {
    return fmt::format("user \"{}\" cannot log in: {}; set the password with `htpasswd -B`",
                       printed_user, reason);
  }
  if (table.dummy_hash.empty()) table.dummy_hash = hash;
  entry->second = std::move(hash);
  return "";
}

}  // namespace

UserTable::UserTable(std::string_view text, const std::string& path) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    warnings.push_back(path + ": the file is UTF-16, so no user can log in; save it in UTF-8");
    return;
  }
  std::size_t invalid_count = 0;
  for (unsigned line_number = 1; !text.empty(); ++line_number) {
    std::string_view line = util::take_until(text, '\n');
    while (line.ends_with('\r')) line.remove_suffix(1);
    line = util::trim_whitespace(line);
    const bool has_bare_cr = line.find('\r') != std::string_view::npos;
    if (line.empty() || (line.starts_with('#') && !has_bare_cr)) continue;
    const std::string reason =
        has_bare_cr ? "expected LF or CRLF line ends" : add_user(*this, line);
    if (!reason.empty() && ++invalid_count <= max_line_warnings) {
      warnings.push_back(fmt::format("{}:{}: {}", path, line_number, reason));
    }
  }
  if (invalid_count > max_line_warnings) {
    warnings.push_back(
        fmt::format("{}: {} more lines are invalid", path, invalid_count - max_line_warnings));
  }
}

bool UserTable::authenticate(const std::string& user, const std::string& password) const {
  const auto found = hashes.find(user);
  const bool is_known = found != hashes.end() && !found->second.empty();
  return verify_password(password, is_known ? found->second : dummy_hash) && is_known;
}

std::shared_ptr<PasswordFile> PasswordFile::get_instance(const std::string& path) {
  static std::mutex mutex;
  static std::unordered_map<std::string, std::weak_ptr<PasswordFile>> instances;
  const std::lock_guard lock(mutex);
  std::weak_ptr<PasswordFile>& entry = instances[path];
  auto instance = entry.lock();
  if (!instance) entry = instance = std::make_shared<PasswordFile>(path);
  return instance;
}

PasswordFile::ReadResult PasswordFile::read_users() {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::system_clock::now();
  const std::optional<os::FileInfo> version = os::stat_file(path_);
  if (version && version == stable_version_) return {users_};

  const std::string text = os::read_file(path_);
  const std::uint64_t content_hash = util::hash_text(text);
  const bool has_changed = !users_ || content_hash != content_hash_;
  if (has_changed) users_ = std::make_shared<const UserTable>(text, path_);
  content_hash_ = content_hash;
  const bool is_stable = version && now - version->changed > timestamp_granularity;
  stable_version_ = is_stable ? version : std::nullopt;
  return {users_, has_changed};
}

}  // namespace prws::routing
