#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "prws/os/clock.hpp"
#include "prws/tls/certified_key.hpp"
#include "prws/tls/ticket_keys.hpp"

struct ssl_ctx_st;

namespace prws::tls {

// Keeps a higher minimum version, which MinProtocol in the system's openssl.cnf may have set.
bool require_tls12_or_later(ssl_ctx_st* context);

// The state that all TLS connections share: protocol versions, ciphers, certificate selection, ALPN
// and session resumption. Only handshakes use it.
class Context {
 public:
  // The callbacks are called during each handshake, so that a reload affects the next one.
  struct Options {
    std::function<CertifiedKeys(std::string_view host)> find_certificates;
    std::function<bool()> is_http2_enabled;
    std::function<std::uint64_t()> get_record_size;
    Duration ticket_rotation{};

    // For a client that offers only the protocol acme-tls/1. If it is empty, those are refused.
    std::function<CertifiedKeys(std::string_view host)> find_challenge_certificates = {};
  };

  // Throws std::runtime_error.
  explicit Context(Options context_options);

  // Returns null if memory runs out.
  ssl_st* create_connection() const;

  const Options options;
  TicketKeys ticket_keys;

 private:
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

}  // namespace prws::tls
