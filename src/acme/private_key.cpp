#include "prws/acme/private_key.hpp"

#include <fmt/format.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <array>
#include <vector>

#include "prws/acme/encoding.hpp"
#include "prws/acme/openssl_helpers.hpp"
#include "prws/tls/pem.hpp"

namespace prws::acme {
namespace {

constexpr const char* curve_name = SN_X9_62_prime256v1;

// JOSE requires the leading zeros.
std::string encode_field_element(const BIGNUM* number) {
  constexpr int size = 32;
  std::string bytes(size, '\0');
  check_openssl(BN_bn2binpad(number, reinterpret_cast<unsigned char*>(bytes.data()), size) == size,
                "encode a P-256 number");
  return bytes;
}

std::string encode_coordinate(const EVP_PKEY* key, const char* parameter_name) {
  BIGNUM* number = nullptr;
  check_openssl(EVP_PKEY_get_bn_param(key, parameter_name, &number) == 1, "read a public key");
  const tls::UniqueHandle<BIGNUM, BN_free> owner(number);
  return encode_base64url(encode_field_element(number));
}

}  // namespace

PrivateKey::PrivateKey(EVP_PKEY* key) : key_(key, EVP_PKEY_free) {}

PrivateKey PrivateKey::generate() {
  PrivateKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", curve_name));
  check_openssl(key.key_ != nullptr, "generate a P-256 key");
  return key;
}

std::optional<PrivateKey> PrivateKey::parse_pem(const std::string& pem) {
  PrivateKey key(tls::parse_private_key(pem).release());
  std::array<char, 64> name{};
  const bool has_curve =
      key.key_ && EVP_PKEY_get_group_name(key.get_handle(), name.data(), name.size(), nullptr) == 1;
  ERR_clear_error();
  if (!has_curve || std::string_view(name.data()) != curve_name) return std::nullopt;
  return key;
}

std::string PrivateKey::format_pem() const {
  return serialize_object([this](BIO* bio) {
    return PEM_write_bio_PrivateKey(bio, get_handle(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string PrivateKey::format_jwk() const {
  return fmt::format(R"({{"crv":"P-256","kty":"EC","x":"{}","y":"{}"}})",
                     encode_coordinate(get_handle(), OSSL_PKEY_PARAM_EC_PUB_X),
                     encode_coordinate(get_handle(), OSSL_PKEY_PARAM_EC_PUB_Y));
}

std::string PrivateKey::sign_es256(std::string_view message) const {
  const tls::UniqueHandle<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  std::vector<unsigned char> der(EVP_PKEY_get_size(get_handle()));
  std::size_t der_size = der.size();
  check_openssl(
      context &&
          EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, get_handle()) == 1 &&
          EVP_DigestSign(context.get(), der.data(), &der_size,
                         reinterpret_cast<const unsigned char*>(message.data()),
                         message.size()) == 1,
      "sign a request");
  const unsigned char* cursor = der.data();
  const tls::UniqueHandle<ECDSA_SIG, ECDSA_SIG_free> signature(
      d2i_ECDSA_SIG(nullptr, &cursor, static_cast<long>(der_size)));
  check_openssl(signature != nullptr, "decode an ECDSA signature");
  return encode_field_element(ECDSA_SIG_get0_r(signature.get())) +
         encode_field_element(ECDSA_SIG_get0_s(signature.get()));
}

}  // namespace prws::acme
