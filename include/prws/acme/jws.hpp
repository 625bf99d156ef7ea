#pragma once

#include <string>
#include <string_view>

#include "prws/acme/private_key.hpp"

namespace prws::acme {

struct JwsHeader {
  std::string url;
  std::string nonce;
  std::string account_url;  // if empty, the public key identifies the account
};

// The body of an ACME request (RFC 8555, section 6.2). An empty `payload` is a POST-as-GET.
std::string sign_request(const PrivateKey& account_key, const JwsHeader& header,
                         std::string_view payload);

// RFC 8555, section 8.1.
std::string compute_key_authorization(const PrivateKey& account_key, std::string_view token);

}  // namespace prws::acme
