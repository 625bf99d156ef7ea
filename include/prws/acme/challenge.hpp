#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "prws/acme/private_key.hpp"
#include "prws/acme/storage.hpp"
#include "prws/tls/certified_key.hpp"

// The response to a challenge is a file in the storage, which a node reads when the CA asks for it.
// The router serves those of http-01 as static files.
namespace prws::acme {

enum class ChallengeType : std::uint8_t { http, tls_alpn };

constexpr std::string_view get_name(ChallengeType type) {
  return type == ChallengeType::http ? "http-01" : "tls-alpn-01";
}

struct Challenge {
  ChallengeType type{};
  std::string host;
  std::string token;
};

// The file exists for the lifetime of this object.
class ChallengeFile {
 public:
  // Throws Error.
  ChallengeFile(const Challenge& challenge, const PrivateKey& account_key, const Storage& storage,
                const StorageWriter& writer);
  ChallengeFile(const ChallengeFile&) = delete;
  ChallengeFile& operator=(const ChallengeFile&) = delete;
  ~ChallengeFile();

 private:
  std::string path_;
};

// Reads tls-alpn-01 responses for the handshake stage. Any client can cause a read, so after one
// has timed out, the others fail immediately until it returns. Thread-safe.
class TlsChallengeReader {
 public:
  // Returns null if the file is missing or invalid.
  std::shared_ptr<const tls::CertifiedKey> read_certificate(const std::string& path);

 private:
  std::mutex mutex_;
  std::weak_ptr<const std::string> blocked_path_;  // which the thread of that read owns
};

}  // namespace prws::acme
