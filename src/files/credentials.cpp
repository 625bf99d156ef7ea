#include "prws/files/credentials.hpp"

#include <fmt/format.h>

#include <optional>
#include <stdexcept>

#include "prws/files/path_resolver.hpp"
#include "prws/routing/password_file.hpp"
#include "prws/routing/password_hash.hpp"
#include "prws/telemetry/counters.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::files {
namespace {

struct BasicCredentials {
  std::string user;
  std::string password;
};

std::optional<BasicCredentials> parse_basic_credentials(std::string_view authorization) {
  if (!util::equals_ignore_case(util::take_until(authorization, ' '), "basic")) return std::nullopt;
  const std::string text = routing::decode_base64(util::trim_whitespace(authorization));
  const std::size_t colon = text.find(':');
  if (colon == std::string::npos || text.find('\0') != std::string::npos) return std::nullopt;
  return BasicCredentials{text.substr(0, colon), text.substr(colon + 1)};
}

// Logs each new version of the file once. Throws std::system_error.
std::shared_ptr<const routing::UserTable> read_user_table(const std::string& path) {
  const auto [users, was_parsed] = routing::PasswordFile::get_instance(path)->read_users();
  if (was_parsed) {
    telemetry::log(telemetry::Level::info, "loaded the password file {} ({} users)", path,
                   users->hashes.size());
    for (const std::string& warning : users->warnings) {
      telemetry::log(telemetry::Level::warning, warning);
    }
  }
  return users;
}

}  // namespace

Resource check_password(const std::string& path, std::string_view authorization,
                        const FileWatcher& watcher) {
  Resource result;
  PathResolver(watcher, result.dependencies).find(nullptr, path);
  std::shared_ptr<const routing::UserTable> users;
  try {
    users = read_user_table(path);
  } catch (const std::runtime_error& error) {
    static telemetry::LogRateLimiter log_limiter(1);
    telemetry::log_rate_limited(log_limiter, "cannot read the password file, so logins get 500: {}",
                                error.what());
    return make_transient_error(http::Status::internal_error, error.what());
  }

  result.status = http::Status::unauthorized;
  const auto credentials = parse_basic_credentials(authorization);
  if (!credentials) return result;
  telemetry::count(telemetry::Counter::password_checks);
  if (users->authenticate(credentials->user, credentials->password)) {
    result.status = http::Status::ok;
    result.user = credentials->user;
  }
  return result;
}

}  // namespace prws::files
