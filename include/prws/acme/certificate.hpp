#pragma once

#include <memory>
#include <string>

#include "prws/acme/schedule.hpp"
#include "prws/tls/certified_key.hpp"

namespace prws::acme {

// The issued certificate of one host, with its chain and its key.
struct Certificate {
  // Throws std::runtime_error unless `pem_file` has a key, and a certificate for it and `host`.
  Certificate(tls::PemFile pem_file, const std::string& host);

  bool has_expired(std::time_t now) const { return validity.end < now; }

  tls::PemFile file;
  std::shared_ptr<const tls::CertifiedKey> key;
  TimeRange validity;
  std::string serial_number;  // in base64url
  std::string renewal_id;     // RFC 9773, section 4.1; empty without an authority key identifier
};

}  // namespace prws::acme
