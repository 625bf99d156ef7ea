#include "prws/tls/certified_key.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <vector>

#include "prws/os/clock.hpp"
#include "prws/os/file.hpp"
#include "prws/tls/pem.hpp"
#include "prws/util/hash.hpp"

namespace prws::tls {
namespace {

void free_chain(STACK_OF(X509) * chain) { sk_X509_pop_free(chain, X509_free); }

[[noreturn]] void throw_file_error(const std::string& file, std::string_view reason) {
  ERR_clear_error();
  throw std::runtime_error(fmt::format("{}: {}", file, reason));
}

std::string list_dns_names(const X509* certificate) {
  const UniqueHandle<GENERAL_NAMES, GENERAL_NAMES_free> alt_names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string_view> names;
  for (int i = 0; i < sk_GENERAL_NAME_num(alt_names.get()); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(alt_names.get(), i);
    if (name->type != GEN_DNS) continue;
    names.emplace_back(reinterpret_cast<const char*>(ASN1_STRING_get0_data(name->d.dNSName)),
                       ASN1_STRING_length(name->d.dNSName));
  }
  return fmt::to_string(fmt::join(names, " "));
}

}  // namespace

struct CertifiedKey::Objects {
  UniqueHandle<X509, X509_free> leaf;
  UniqueHandle<STACK_OF(X509), free_chain> chain{sk_X509_new_null()};
  UniqueHandle<EVP_PKEY, EVP_PKEY_free> key;
};

CertifiedKey::CertifiedKey(const std::string& certificate_file, const std::string& key_file)
    : CertifiedKey{PemFile{certificate_file, os::read_file(certificate_file)},
                   PemFile{key_file, os::read_file(key_file)}} {}

CertifiedKey::CertifiedKey(const PemFile& certificate_file, const PemFile& key_file)
    : objects_(std::make_unique<Objects>()) {
  const auto certificates = open_memory_bio(certificate_file.content);
  while (X509* next = PEM_read_bio_X509(certificates.get(), nullptr, nullptr, nullptr)) {
    sk_X509_push(objects_->chain.get(), next);
  }
  const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  objects_->leaf.reset(sk_X509_shift(objects_->chain.get()));
  if (!objects_->leaf || !reached_end) {
    throw_file_error(certificate_file.path, "expected complete certificates in PEM format");
  }

  content_hash_ = util::hash_text(certificate_file.content + key_file.content);
  objects_->key = parse_private_key(key_file.content);
  if (!objects_->key) {
    throw_file_error(
        key_file.path,
        "expected a complete private key in PEM format, with no passphrase (see tls.key)");
  }
  if (X509_check_private_key(objects_->leaf.get(), objects_->key.get()) != 1) {
    throw_file_error(key_file.path,
                     "the key does not match the first certificate in " + certificate_file.path);
  }
  // Some errors, such as a key that is too short, would otherwise appear only in handshakes.
  static SSL_CTX* const context = SSL_CTX_new(TLS_server_method());
  ERR_clear_error();
  if (!add_to_connection(UniqueHandle<SSL, SSL_free>(SSL_new(context)).get())) {
    const char* reason = ERR_reason_error_string(ERR_peek_error());
    throw_file_error(certificate_file.path,
                     reason != nullptr ? reason : "OpenSSL rejected the certificate");
  }

  std::tm expires{};
  ASN1_TIME_to_tm(X509_get0_notAfter(objects_->leaf.get()), &expires);
  info_ = {certificate_file.path, list_dns_names(objects_->leaf.get()), ::timegm(&expires), ""};
}

CertifiedKey::~CertifiedKey() = default;

bool CertifiedKey::add_to_connection(SSL* connection) const {
  return SSL_use_cert_and_key(connection, objects_->leaf.get(), objects_->key.get(),
                              objects_->chain.get(), 1) == 1;
}

void CertifiedKey::require_unexpired() const {
  if (info_.expires >= os::get_calendar_time()) return;
  std::tm expires{};
  ::gmtime_r(&info_.expires, &expires);
  throw_file_error(info_.file,
                   fmt::format("the certificate expired on {:%a, %d %b %Y %H:%M:%S} GMT", expires));
}

bool CertifiedKey::matches_files(const std::string& certificate_file,
                                 const std::string& key_file) const {
  return util::hash_text(os::read_file(certificate_file) + os::read_file(key_file)) ==
         content_hash_;
}

X509* CertifiedKey::get_leaf() const { return objects_->leaf.get(); }

std::string CertifiedKey::get_key_type() const {
  return EVP_PKEY_get0_type_name(objects_->key.get());
}

}  // namespace prws::tls
