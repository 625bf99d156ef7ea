#include "prws/tls/context.hpp"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

#include <algorithm>

namespace prws::tls {
namespace {

// Forward secrecy and AEAD only. AES-128 is the fastest, unless the client asks for ChaCha20 first.
constexpr const char* tls12_ciphers = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20";
constexpr const char* tls13_ciphers =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";

Context& get_context(const SSL* connection) {
  return *static_cast<Context*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(connection)));
}

// An ALPN protocol list, in which a length precedes each name.
constexpr std::string_view acme_protocol_list =
    "\x0a"
    "acme-tls/1";

// A connection has application data only if it is a tls-alpn-01 challenge (RFC 8737).
bool is_acme_challenge(const SSL* connection) { return SSL_get_app_data(connection) != nullptr; }

// It runs before the other callbacks, whose order depends on the TLS version.
int detect_acme_challenge(SSL* connection, int* /*alert*/, void* /*unused*/) {
  constexpr std::size_t length_size = 2;
  const unsigned char* extension = nullptr;
  std::size_t size = 0;
  const bool is_challenge =
      SSL_client_hello_get0_ext(connection, TLSEXT_TYPE_application_layer_protocol_negotiation,
                                &extension, &size) == 1 &&
      size == length_size + acme_protocol_list.size() &&
      std::string_view(reinterpret_cast<const char*>(extension), size)
          .ends_with(acme_protocol_list);
  if (!is_challenge) return SSL_CLIENT_HELLO_SUCCESS;
  // A resumed session would not show the certificate.
  SSL_set_options(connection, SSL_OP_NO_TICKET);
  SSL_set_num_tickets(connection, 0);
  return SSL_set_app_data(connection, connection) == 1 ? SSL_CLIENT_HELLO_SUCCESS
                                                       : SSL_CLIENT_HELLO_ERROR;
}

int select_certificates(SSL* connection, void* /*unused*/) {
  const char* host = SSL_get_servername(connection, TLSEXT_NAMETYPE_host_name);
  const Context::Options& options = get_context(connection).options;
  const auto& find_certificates = is_acme_challenge(connection)
                                      ? options.find_challenge_certificates
                                      : options.find_certificates;
  const CertifiedKeys keys = find_certificates(host != nullptr ? host : "");
  const auto add_key = [&](const auto& key) { return key->add_to_connection(connection); };
  return !keys.empty() && std::ranges::all_of(keys, add_key) ? 1 : 0;
}

int select_alpn_protocol(SSL* connection, const unsigned char** selected,
                         unsigned char* selected_size, const unsigned char* offers,
                         unsigned offers_size, void* /*unused*/) {
  std::string_view supported = "\x02h2\x08http/1.1\x08http/1.0";
  if (!get_context(connection).options.is_http2_enabled()) supported.remove_prefix(3);
  if (is_acme_challenge(connection)) supported = acme_protocol_list;
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(selected), selected_size,
                                           reinterpret_cast<const unsigned char*>(supported.data()),
                                           supported.size(), offers, offers_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// Returns 0 for no ticket, 1 for success, 2 for success with a renewed ticket, and -1 for an error.
int set_ticket_key(SSL* connection, unsigned char* name, unsigned char* iv, EVP_CIPHER_CTX* cipher,
                   EVP_MAC_CTX* mac, int is_encrypting) {
  Context& context = get_context(connection);
  auto key = is_encrypting != 0 ? context.ticket_keys.get_encryption_key(Clock::now())
                                : context.ticket_keys.find_decryption_key(name, Clock::now());
  if (!key) return 0;
  if (is_encrypting != 0) {
    std::ranges::copy(key->name, name);
    if (RAND_bytes(iv, EVP_MAX_IV_LENGTH) != 1) return -1;
  }
  std::string digest = "sha256";
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, key->mac_key.data(),
                                        key->mac_key.size()),
      OSSL_PARAM_construct_end()};
  if (EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), nullptr, key->cipher_key.data(), iv,
                        is_encrypting) != 1 ||
      EVP_MAC_CTX_set_params(mac, parameters.data()) != 1) {
    return -1;
  }
  return is_encrypting != 0 ? 1 : 2;
}

}  // namespace

bool require_tls12_or_later(SSL_CTX* context) {
  return SSL_CTX_get_min_proto_version(context) >= TLS1_2_VERSION ||
         SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1;
}

Context::Context(Options context_options)
    : options(std::move(context_options)),
      ticket_keys(options.ticket_rotation),
      context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  if (context == nullptr || !require_tls12_or_later(context) ||
      SSL_CTX_set_cipher_list(context, tls12_ciphers) != 1 ||
      SSL_CTX_set_ciphersuites(context, tls13_ciphers) != 1) {
    throw std::runtime_error(
        "cannot initialise TLS: OpenSSL supports none of the required ciphers");
  }
  SSL_CTX_set_app_data(context, this);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                   SSL_OP_PRIORITIZE_CHACHA);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_read_ahead(context, 1);
  if (options.find_challenge_certificates)
    SSL_CTX_set_client_hello_cb(context, detect_acme_challenge, nullptr);
  SSL_CTX_set_cert_cb(context, select_certificates, nullptr);
  int (*const acknowledge_name)(SSL*, int*, void*) = [](SSL*, int*, void*) {
    return SSL_TLSEXT_ERR_OK;
  };
  SSL_CTX_set_tlsext_servername_callback(context, acknowledge_name);
  SSL_CTX_set_alpn_select_cb(context, select_alpn_protocol, nullptr);

  // Sessions resume only by tickets, so that the server keeps no state for them.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 1);
  SSL_CTX_set_timeout(context, std::max(options.ticket_rotation / 1s, 2L));
  SSL_CTX_set_tlsext_ticket_key_evp_cb(context, set_ticket_key);
}

SSL* Context::create_connection() const {
  SSL* connection = SSL_new(context_.get());
  if (connection == nullptr) return nullptr;
  SSL_set_accept_state(connection);
  SSL_set_max_send_fragment(connection, static_cast<long>(options.get_record_size()));
  return connection;
}

}  // namespace prws::tls
