#include "prws/acme/encoding.hpp"

#include <fmt/chrono.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "prws/acme/error.hpp"
#include "prws/util/text.hpp"

namespace prws::acme {

std::string encode_base64url(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::string compute_sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                 nullptr, EVP_sha256(), nullptr) != 1) {
    throw Error(ErrorReason::internal, "OpenSSL cannot compute a SHA-256 digest");
  }
  return digest;
}

std::optional<std::time_t> parse_timestamp(std::string_view text) {
  const std::string lowercase = util::to_lowercase(text);
  std::tm parts{};
  const char* rest = ::strptime(lowercase.c_str(), "%Y-%m-%dt%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  if (*rest == '.') rest += 1 + std::strspn(rest + 1, "0123456789");
  std::tm zone{};
  rest = *rest == 'z' ? rest + 1 : ::strptime(rest, "%z", &zone);
  if (rest != lowercase.c_str() + lowercase.size()) return std::nullopt;
  return ::timegm(&parts) - zone.tm_gmtoff;
}

std::string format_timestamp(std::time_t time) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(time));
}

// Copying a value is recursive, so its depth must be bounded.
Json parse_json_object(std::string_view text) {
  constexpr int max_depth = 32;
  bool is_too_deep = false;
  const auto check_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    is_too_deep |= depth > max_depth;
    return !is_too_deep;
  };
  Json value = Json::parse(text, check_depth, false);
  if (is_too_deep || !value.is_object()) return nullptr;
  return value;
}

const Json& find_member(const Json& object, const char* name) {
  static const Json null_value;
  const auto member = object.find(name);
  return member != object.end() ? *member : null_value;
}

std::string find_string(const Json& object, const char* name) {
  const Json& member = find_member(object, name);
  return member.is_string() ? member.get<std::string>() : "";
}

}  // namespace prws::acme
