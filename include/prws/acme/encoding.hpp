#pragma once

#include <ctime>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

// The encodings of values in ACME messages.
namespace prws::acme {

using Json = nlohmann::json;

// Without padding.
std::string encode_base64url(std::string_view bytes);

// Returns the 32 bytes of the digest.
std::string compute_sha256(std::string_view bytes);

// RFC 3339. A fraction of a second is discarded.
std::optional<std::time_t> parse_timestamp(std::string_view text);
std::string format_timestamp(std::time_t time);

// Returns null if `text` is not a JSON object, or is nested more than 32 levels deep.
Json parse_json_object(std::string_view text);

// Returns null if `object` is not an object, or lacks the member.
const Json& find_member(const Json& object, const char* name);

// Returns an empty string unless the member is a string.
std::string find_string(const Json& object, const char* name);

}  // namespace prws::acme
