#include "prws/routing/password_hash.hpp"

#include <crypt.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/md5.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <memory>

#include "prws/util/text.hpp"

namespace prws::routing {
namespace {

constexpr std::string_view apr1_prefix = "$apr1$";
constexpr std::string_view ssha_prefix = "{SSHA}";

struct HashFormat {
  std::string_view prefix;
  std::size_t last_field_size;  // the characters after the last $
};

constexpr auto hash_formats = std::to_array<HashFormat>({
    {"$2", 53},  // bcrypt, in all of its revisions
    {apr1_prefix, 22},
    {"$1$", 22},   // MD5 crypt
    {"$5$", 43},   // SHA-256 crypt
    {"$6$", 86},   // SHA-512 crypt
    {"$y$", 43},   // yescrypt
    {"$gy$", 43},  // gost-yescrypt
    {"$7$", 43},   // scrypt
});

bool equals_in_constant_time(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

// Returns an empty string if OpenSSL's configuration disables `type`.
std::string compute_digest(const EVP_MD* type, const std::string& input) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (EVP_Digest(input.data(), input.size(), digest.data(), &size, type, nullptr) != 1) return {};
  return {digest.begin(), digest.begin() + size};
}

// `decoded` is the SHA-1 digest of the password and the salt, followed by the salt.
bool verify_ssha(const std::string& password, const std::string& decoded) {
  const std::string input = password + decoded.substr(SHA_DIGEST_LENGTH);
  return equals_in_constant_time(compute_digest(EVP_sha1(), input),
                                 std::string_view(decoded).substr(0, SHA_DIGEST_LENGTH));
}

// MD5 crypt's base64: its own alphabet and byte order, with the least significant bits first.
std::string encode_md5_crypt(const std::string& digest) {
  constexpr std::string_view alphabet =
      "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  constexpr std::array<std::size_t, MD5_DIGEST_LENGTH> byte_order{12, 6,  0, 13, 7, 1,  14, 8,
                                                                  2,  15, 9, 3,  5, 10, 4,  11};
  std::string encoded;
  unsigned bits = 0;
  unsigned bit_count = 0;
  for (const std::size_t index : byte_order) {
    bits |= unsigned{static_cast<unsigned char>(digest[index])} << bit_count;
    for (bit_count += 8; bit_count >= 6; bit_count -= 6, bits >>= 6) encoded += alphabet[bits % 64];
  }
  return encoded + alphabet[bits];
}

// apr1 is MD5 crypt with another prefix in the hashed input, so libxcrypt cannot compute it.
// apr-util can, but it and its dependencies add 400 KiB to every idle server.
bool verify_apr1(const std::string& password, const std::string& hash) {
  const std::size_t separator = hash.rfind('$');
  const std::string salt = hash.substr(apr1_prefix.size(), separator - apr1_prefix.size());
  std::string digest = compute_digest(EVP_md5(), password + salt + password);
  if (digest.empty()) return false;

  std::string input = password + std::string(apr1_prefix) + salt;
  for (std::size_t i = 0; i < password.size(); ++i) input += digest[i % digest.size()];
  for (std::size_t bits = password.size(); bits != 0; bits /= 2)
    input += bits % 2 != 0 ? '\0' : password[0];
  digest = compute_digest(EVP_md5(), input);
  for (int round = 0; round < 1000; ++round) {
    input = round % 2 != 0 ? password : digest;
    if (round % 3 != 0) input += salt;
    if (round % 7 != 0) input += password;
    input += round % 2 != 0 ? digest : password;
    digest = compute_digest(EVP_md5(), input);
  }
  return !digest.empty() &&
         equals_in_constant_time(encode_md5_crypt(digest), hash.substr(separator + 1));
}

}  // namespace

std::string_view diagnose_hash(const std::string& hash) {
  constexpr std::string_view malformed = "the hash is truncated or malformed";
  if (hash.starts_with(ssha_prefix)) {
    const std::size_t size = decode_base64(hash.substr(ssha_prefix.size())).size();
    return size > SHA_DIGEST_LENGTH ? "" : malformed;
  }
  const auto* const format = std::ranges::find_if(
      hash_formats, [&](const HashFormat& known) { return hash.starts_with(known.prefix); });
  if (format == hash_formats.end()) {
    return "the hash is not bcrypt, apr1, yescrypt, scrypt, SSHA or an MD5, SHA-256 or SHA-512 "
           "crypt (plain text, DES and unsalted hashes are refused)";
  }
  const std::string_view last_field = std::string_view(hash).substr(hash.rfind('$') + 1);
  constexpr util::CharacterSet digest_characters("./");
  if (last_field.size() != format->last_field_size || !digest_characters.contains_all(last_field)) {
    return malformed;
  }
  if (format->prefix == apr1_prefix) return "";
  const int verdict = ::crypt_checksalt(hash.c_str());
  return verdict == CRYPT_SALT_INVALID || verdict == CRYPT_SALT_METHOD_DISABLED
             ? "libxcrypt does not support the hash's method or salt"
             : "";
}

bool verify_password(const std::string& password, const std::string& hash) {
  // libxcrypt's limit also bounds the cost of apr1, which grows with the password's length.
  if (password.size() >= CRYPT_MAX_PASSPHRASE_SIZE) return false;
  if (hash.starts_with(ssha_prefix)) {
    return verify_ssha(password, decode_base64(hash.substr(ssha_prefix.size())));
  }
  if (hash.starts_with(apr1_prefix)) return verify_apr1(password, hash);
  const auto state = std::make_unique<crypt_data>();
  const char* result = ::crypt_rn(password.c_str(), hash.c_str(), state.get(), sizeof *state);
  return result != nullptr && equals_in_constant_time(result, hash);
}

std::string decode_base64(std::string_view encoded) {
  std::string decoded(encoded.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()),
                                   reinterpret_cast<const unsigned char*>(encoded.data()),
                                   static_cast<int>(encoded.size()));
  const auto padding_size = static_cast<int>(std::ranges::count(encoded, '='));
  decoded.resize(static_cast<std::size_t>(std::max(size - padding_size, 0)));
  return decoded;
}

}  // namespace prws::routing
