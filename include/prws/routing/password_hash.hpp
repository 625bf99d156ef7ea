#pragma once

#include <string>
#include <string_view>

// The salted password hashes that htpasswd, mkpasswd, slappasswd and `openssl passwd` write.
namespace prws::routing {

// Returns why `hash` cannot be used, or an empty string.
std::string_view diagnose_hash(const std::string& hash);

// Takes as long as the hash's cost parameter requires.
bool verify_password(const std::string& password, const std::string& hash);

// Returns an empty string if `encoded` is not valid base64.
std::string decode_base64(std::string_view encoded);

}  // namespace prws::routing
