#pragma once

#include <string>
#include <string_view>

#include "prws/acme/private_key.hpp"

// `host` must have passed `diagnose_host`. These functions throw Error.
namespace prws::acme {

// Returns a certificate signing request in DER.
std::string create_signing_request(const PrivateKey& key, const std::string& host);

// Returns a new key and the self-signed certificate of RFC 8737, in PEM.
std::string create_challenge_certificate(const std::string& host,
                                         std::string_view key_authorization);

}  // namespace prws::acme
