#include "prws/acme/challenge.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "prws/acme/error.hpp"
#include "prws/acme/jws.hpp"
#include "prws/acme/x509_builder.hpp"
#include "prws/os/timeout.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::acme {
namespace {

// A token becomes a file name.
bool is_valid_token(std::string_view token) {
  constexpr std::size_t max_token_size = 255;
  return !token.empty() && token.size() <= max_token_size &&
         util::CharacterSet("-_").contains_all(token);
}

}  // namespace

ChallengeFile::ChallengeFile(const Challenge& challenge, const PrivateKey& account_key,
                             const Storage& storage, const StorageWriter& writer) {
  if (!is_valid_token(challenge.token)) {
    throw Error(ErrorReason::protocol,
                fmt::format("expected a base64url token from the CA, not \"{}\"", challenge.token));
  }
  const std::string key_authorization = compute_key_authorization(account_key, challenge.token);
  if (challenge.type == ChallengeType::http) {
    path_ = storage.get_http_challenge_path(challenge.token);
    writer.write_file(path_, key_authorization);
  } else {
    path_ = storage.get_tls_challenge_path(challenge.host);
    writer.write_file(path_, create_challenge_certificate(challenge.host, key_authorization));
  }
}

ChallengeFile::~ChallengeFile() { ::unlink(path_.c_str()); }

std::shared_ptr<const tls::CertifiedKey> TlsChallengeReader::read_certificate(
    const std::string& path) {
  if (const std::lock_guard lock(mutex_); !blocked_path_.expired()) return nullptr;
  const auto shared_path = std::make_shared<const std::string>(path);
  try {
    auto pem = os::run_with_timeout([shared_path] { return read_state_file(*shared_path); });
    if (!pem) return nullptr;
    const tls::PemFile file{path, *std::move(pem)};
    return std::make_shared<const tls::CertifiedKey>(file, file);
  } catch (const std::runtime_error& error) {
    static telemetry::LogRateLimiter log_limiter;
    telemetry::log_rate_limited(log_limiter, "ACME: cannot answer a tls-alpn-01 challenge: {}",
                                error.what());
    const std::lock_guard lock(mutex_);
    if (shared_path.use_count() > 1) blocked_path_ = shared_path;
    return nullptr;
  }
}

}  // namespace prws::acme
