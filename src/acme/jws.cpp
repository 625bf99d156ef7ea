#include "prws/acme/jws.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "prws/acme/encoding.hpp"

namespace prws::acme {

std::string sign_request(const PrivateKey& account_key, const JwsHeader& header,
                         std::string_view payload) {
  Json fields{{"alg", "ES256"}, {"nonce", header.nonce}, {"url", header.url}};
  if (header.account_url.empty()) {
    fields["jwk"] = parse_json_object(account_key.format_jwk());
  } else {
    fields["kid"] = header.account_url;
  }
  // A response header, such as the nonce, need not be UTF-8.
  const std::string encoded_header =
      encode_base64url(fields.dump(-1, ' ', false, Json::error_handler_t::replace));
  const std::string encoded_payload = encode_base64url(payload);
  const std::string signature =
      account_key.sign_es256(fmt::format("{}.{}", encoded_header, encoded_payload));
  return fmt::format(R"({{"protected":"{}","payload":"{}","signature":"{}"}})", encoded_header,
                     encoded_payload, encode_base64url(signature));
}

std::string compute_key_authorization(const PrivateKey& account_key, std::string_view token) {
  return fmt::format("{}.{}", token, encode_base64url(compute_sha256(account_key.format_jwk())));
}

}  // namespace prws::acme
