#pragma once

#include <memory>
#include <string>

struct ssl_ctx_st;
struct ssl_st;

namespace prws::tls {

// The trusted certificates and protocol versions for connections to upstream servers.
class ClientContext {
 public:
  // An empty `ca_file` selects the system's bundle. It reads the disk. Throws std::runtime_error.
  explicit ClientContext(const std::string& ca_file);

  // The handshake succeeds only with a certificate for `server_name`, which is a host name or an
  // IP address. Returns null if memory runs out.
  ssl_st* create_connection(const std::string& server_name) const;

 private:
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

}  // namespace prws::tls
