#include "prws/tls/client_context.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <stdexcept>

#include "prws/tls/context.hpp"

namespace prws::tls {

// A certificate directory is not used, because OpenSSL would read it during a handshake.
ClientContext::ClientContext(const std::string& ca_file)
    : context_(SSL_CTX_new(TLS_client_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  const bool is_loaded =
      context != nullptr && require_tls12_or_later(context) &&
      (ca_file.empty() ? SSL_CTX_set_default_verify_file(context)
                       : SSL_CTX_load_verify_file(context, ca_file.c_str())) == 1;
  ERR_clear_error();
  if (!is_loaded) {
    throw std::runtime_error("cannot load PEM certificates from " +
                             (ca_file.empty() ? "the system's bundle" : ca_file));
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context, 1);
}

SSL* ClientContext::create_connection(const std::string& server_name) const {
  std::unique_ptr<SSL, void (*)(SSL*)> connection(SSL_new(context_.get()), SSL_free);
  if (!connection) return nullptr;
  SSL* ssl = connection.get();
  SSL_set_connect_state(ssl);
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // SNI cannot name an IP address.
  const char* name = server_name.c_str();
  const bool has_name = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1 ||
                        (SSL_set1_host(ssl, name) == 1 && SSL_set_tlsext_host_name(ssl, name) == 1);
  ERR_clear_error();
  return has_name ? connection.release() : nullptr;
}

}  // namespace prws::tls
