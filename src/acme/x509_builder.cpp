#include "prws/acme/x509_builder.hpp"

#include <fmt/format.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "prws/acme/encoding.hpp"
#include "prws/acme/openssl_helpers.hpp"

namespace prws::acme {
namespace {

using Extension = tls::UniqueHandle<X509_EXTENSION, X509_EXTENSION_free>;

// The arguments have the syntax of x509v3_config(5).
Extension create_extension(const char* name, const std::string& value) {
  Extension extension(X509V3_EXT_nconf(nullptr, nullptr, name, value.c_str()));
  check_openssl(extension != nullptr, fmt::format("create the extension {} = {}", name, value));
  return extension;
}

Extension create_alt_name_extension(const std::string& host) {
  return create_extension("subjectAltName", fmt::format("DNS:{}", host));
}

// The value is an OCTET STRING (tag 0x04) of 32 (0x20) bytes.
Extension create_acme_identifier_extension(std::string_view key_authorization) {
  std::string value = "critical,DER:0420";
  for (const char byte : compute_sha256(key_authorization))
    value += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return create_extension("1.3.6.1.5.5.7.1.31", value);
}

void free_extension_list(X509_EXTENSIONS* list) { sk_X509_EXTENSION_free(list); }

}  // namespace

// The subject is empty, because a common name is limited to 64 bytes.
std::string create_signing_request(const PrivateKey& key, const std::string& host) {
  const tls::UniqueHandle<X509_REQ, X509_REQ_free> request(X509_REQ_new());
  const Extension alt_name = create_alt_name_extension(host);
  const tls::UniqueHandle<X509_EXTENSIONS, free_extension_list> extensions(
      sk_X509_EXTENSION_new_null());
  check_openssl(request && extensions &&
                    sk_X509_EXTENSION_push(extensions.get(), alt_name.get()) > 0 &&
                    X509_REQ_add_extensions(request.get(), extensions.get()) == 1 &&
                    X509_REQ_set_pubkey(request.get(), key.get_handle()) == 1 &&
                    X509_REQ_sign(request.get(), key.get_handle(), EVP_sha256()) > 0,
                "create a certificate signing request");
  return serialize_object([&](BIO* bio) { return i2d_X509_REQ_bio(bio, request.get()); });
}

std::string create_challenge_certificate(const std::string& host,
                                         std::string_view key_authorization) {
  constexpr long validity_margin_seconds = 24 * 3600;
  const auto* common_name = reinterpret_cast<const unsigned char*>("ACME challenge");
  const PrivateKey key = PrivateKey::generate();
  const tls::UniqueHandle<X509, X509_free> owner(X509_new());
  const tls::UniqueHandle<X509_NAME, X509_NAME_free> name(X509_NAME_new());
  X509* certificate = owner.get();
  check_openssl(
      certificate != nullptr && name && X509_set_version(certificate, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
          X509_NAME_add_entry_by_txt(name.get(), "CN", MBSTRING_ASC, common_name, -1, -1, 0) == 1 &&
          X509_set_subject_name(certificate, name.get()) == 1 &&
          X509_set_issuer_name(certificate, name.get()) == 1 &&
          X509_gmtime_adj(X509_getm_notBefore(certificate), -validity_margin_seconds) != nullptr &&
          X509_gmtime_adj(X509_getm_notAfter(certificate), validity_margin_seconds) != nullptr &&
          X509_set_pubkey(certificate, key.get_handle()) == 1 &&
          X509_add_ext(certificate, create_alt_name_extension(host).get(), -1) == 1 &&
          X509_add_ext(certificate, create_acme_identifier_extension(key_authorization).get(),
                       -1) == 1 &&
          X509_sign(certificate, key.get_handle(), EVP_sha256()) > 0,
      "create a tls-alpn-01 certificate");
  return key.format_pem() +
         serialize_object([&](BIO* bio) { return PEM_write_bio_X509(bio, certificate); });
}

}  // namespace prws::acme
