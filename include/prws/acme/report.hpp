#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "prws/tls/certified_key.hpp"

namespace prws::acme {

// The state of one host's certificate, for `prws ctl certs` and the metrics.
struct HostReport {
  std::string host;
  std::string_view state;  // "pending", "issuing", "waiting", "valid" or "failed"
  std::optional<tls::CertificateInfo> certificate;
  std::time_t next_attempt = 0;
  unsigned failure_count = 0;
  std::string last_error = {};
  std::string_view error_reason = {};  // one of `error_reason_names`, if there is an error
};

}  // namespace prws::acme
