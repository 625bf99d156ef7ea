#include "prws/acme/certificate.hpp"

#include <fmt/format.h>
#include <openssl/x509v3.h>

#include "prws/acme/encoding.hpp"

namespace prws::acme {
namespace {

std::string get_string_bytes(const ASN1_STRING* string) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(string)),
          static_cast<std::size_t>(ASN1_STRING_length(string))};
}

// The content of the DER INTEGER, which has a leading zero if its first bit would be set.
std::string get_serial_bytes(const X509* certificate) {
  const std::string bytes = get_string_bytes(X509_get0_serialNumber(certificate));
  return bytes.empty() || (bytes[0] & 0x80) != 0 ? std::string(1, '\0') + bytes : bytes;
}

}  // namespace

Certificate::Certificate(tls::PemFile pem_file, const std::string& host)
    : file(std::move(pem_file)), key(std::make_shared<const tls::CertifiedKey>(file, file)) {
  X509* leaf = key->get_leaf();
  if (X509_check_host(leaf, host.data(), host.size(), 0, nullptr) != 1)
    throw std::runtime_error(fmt::format("{}: the certificate is not for {}", file.path, host));
  std::tm not_before{};
  ASN1_TIME_to_tm(X509_get0_notBefore(leaf), &not_before);
  validity = {::timegm(&not_before), key->get_info().expires};
  serial_number = encode_base64url(get_serial_bytes(leaf));
  if (const ASN1_OCTET_STRING* key_id = X509_get0_authority_key_id(leaf))
    renewal_id = fmt::format("{}.{}", encode_base64url(get_string_bytes(key_id)), serial_number);
}

}  // namespace prws::acme
