#include "prws/acme/jws.hpp"

#include <gmock/gmock.h>
#include <openssl/ec.h>
#include <openssl/evp.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "prws/acme/encoding.hpp"
#include "prws/tls/unique_handle.hpp"

namespace prws::acme {
namespace {

// Its private value is 379, and its x has a leading zero byte. Python's cryptography package
// computed the expected values.
constexpr const char* test_key_pem = R"(-----BEGIN PRIVATE KEY-----
MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgAAAAAAAAAAAAAAAA
AAAAAAAAAAAAAAAAAAAAAAAAAXuhRANCAAQAVUOJSvPQDtfXQKvb11yWsGh3t4fb
X3Dup4uQqNfACrtMhaPY6invqvokQGkS3YTVsU3DK/ZW72xr1YpdlD+S
-----END PRIVATE KEY-----
)";
constexpr std::string_view expected_jwk =
    R"({"crv":"P-256","kty":"EC","x":"AFVDiUrz0A7X10Cr29dclrBod7eH219w7qeLkKjXwAo",)"
    R"("y":"u0yFo9jqKe-q-iRAaRLdhNWxTcMr9lbvbGvVil2UP5I"})";
constexpr std::string_view expected_key_authorization =
    "token.7Yxe6c_3bAa6kiaK1G-BZmi9EeNsUmlcbdnrtLeuK4E";

const unsigned char* get_bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string decode_base64url(std::string text) {
  const std::size_t size = text.size() * 3 / 4;
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.resize((text.size() + 3) / 4 * 4, '=');
  std::string bytes(text.size(), '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), get_bytes(text),
                  static_cast<int>(text.size()));
  return bytes.substr(0, size);
}

bool verify_es256(const PrivateKey& key, const std::string& message, const std::string& signature) {
  if (signature.size() != 64) return false;
  const tls::UniqueHandle<ECDSA_SIG, ECDSA_SIG_free> numbers(ECDSA_SIG_new());
  ECDSA_SIG_set0(numbers.get(), BN_bin2bn(get_bytes(signature), 32, nullptr),
                 BN_bin2bn(get_bytes(signature) + 32, 32, nullptr));
  std::array<unsigned char, 80> der{};
  unsigned char* cursor = der.data();
  const int der_size = i2d_ECDSA_SIG(numbers.get(), &cursor);
  const tls::UniqueHandle<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  EVP_DigestVerifyInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get_handle());
  return EVP_DigestVerify(context.get(), der.data(), der_size, get_bytes(message),
                          message.size()) == 1;
}

TEST(AcmeEncoding, Base64UrlHasNoPaddingAndTheUrlAlphabet) {
  EXPECT_EQ(encode_base64url(""), "");
  EXPECT_EQ(encode_base64url("f"), "Zg");
  EXPECT_EQ(encode_base64url("fo"), "Zm8");
  EXPECT_EQ(encode_base64url("\xfb\xff\xfe"), "-__-");
}

TEST(AcmeEncoding, JsonMustBeAnObjectOfBoundedDepth) {
  EXPECT_EQ(find_string(parse_json_object(R"({"a":"b"})"), "a"), "b");
  EXPECT_EQ(find_string(parse_json_object(R"({"a":1})"), "a"), "");
  const std::string nested = R"({"a":)" + std::string(1000, '[') + std::string(1000, ']') + "}";
  for (const std::string& text : {std::string(), std::string("[]"), std::string("{"), nested})
    EXPECT_TRUE(parse_json_object(text).is_null()) << text;
}

TEST(AcmeJws, KeyAuthorizationUsesTheThumbprintOfThePaddedJwk) {
  const auto key = PrivateKey::parse_pem(test_key_pem).value();
  EXPECT_EQ(key.format_jwk(), expected_jwk);
  EXPECT_EQ(compute_key_authorization(key, "token"), expected_key_authorization);
}

TEST(AcmeJws, KeySurvivesPemAndTruncatedPemIsRejected) {
  const auto key = PrivateKey::generate();
  const std::string pem = key.format_pem();
  EXPECT_EQ(PrivateKey::parse_pem(pem).value().format_jwk(), key.format_jwk());
  EXPECT_FALSE(PrivateKey::parse_pem(pem.substr(0, pem.size() / 2)));
  EXPECT_FALSE(PrivateKey::parse_pem(""));
}

TEST(AcmeJws, RequestHasTheKeyUntilThereIsAnAccountUrl) {
  const auto key = PrivateKey::generate();
  for (const std::string account_url : {"", "https://ca.test/account/1"}) {
    const auto request =
        Json::parse(sign_request(key, {"https://ca.test/order", "n\"once", account_url}, "{}"));
    Json expected{{"alg", "ES256"}, {"nonce", "n\"once"}, {"url", "https://ca.test/order"}};
    if (account_url.empty()) expected["jwk"] = Json::parse(key.format_jwk());
    if (!account_url.empty()) expected["kid"] = account_url;
    const std::string header = find_string(request, "protected");
    EXPECT_EQ(Json::parse(decode_base64url(header)), expected);
    EXPECT_EQ(find_string(request, "payload"), "e30");
    EXPECT_TRUE(
        verify_es256(key, header + ".e30", decode_base64url(find_string(request, "signature"))));
  }
}

// In one signature of 128, R or S has a leading zero byte.
TEST(AcmeJws, SignatureWithALeadingZeroIsValid) {
  const auto key = PrivateKey::generate();
  std::string signature = key.sign_es256("message");
  while (signature.size() == 64 && signature[0] != 0 && signature[32] != 0)
    signature = key.sign_es256("message");
  EXPECT_TRUE(verify_es256(key, "message", signature));
}

}  // namespace
}  // namespace prws::acme
