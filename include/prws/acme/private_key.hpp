#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_pkey_st;

namespace prws::acme {

// An ECDSA P-256 key, of an account or of a certificate. Its methods throw Error.
class PrivateKey {
 public:
  static PrivateKey generate();

  // Returns nullopt unless `pem` contains a P-256 key with no passphrase.
  static std::optional<PrivateKey> parse_pem(const std::string& pem);

  std::string format_pem() const;

  // The public key, in the canonical form that RFC 7638 hashes.
  std::string format_jwk() const;

  // Returns R and S, of 32 bytes each.
  std::string sign_es256(std::string_view message) const;

  evp_pkey_st* get_handle() const { return key_.get(); }

 private:
  explicit PrivateKey(evp_pkey_st* key);

  std::unique_ptr<evp_pkey_st, void (*)(evp_pkey_st*)> key_;
};

}  // namespace prws::acme
