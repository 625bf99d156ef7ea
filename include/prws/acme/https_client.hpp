#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "prws/acme/cancellation.hpp"
#include "prws/config/acme_settings.hpp"
#include "prws/net/address.hpp"
#include "prws/tls/client_context.hpp"

namespace prws::acme {

struct Response {
  bool is_success() const { return status >= 200 && status < 300; }

  unsigned status = 0;
  std::string location;
  std::string nonce;
  std::time_t retry_time = 0;  // from Retry-After, or 0
  std::string body;
};

// Sends blocking HTTP/1.1 requests, each on a new connection. It follows no redirect.
class HttpsClient {
 public:
  // An empty `ca_file` selects the system's bundle. Throws std::runtime_error.
  HttpsClient(const std::string& ca_file, Cancellation& cancellation)
      : tls_context_(ca_file), cancellation_(cancellation) {}

  // `body` is empty or a JWS. Throws Error if there is no complete response, and Cancelled.
  Response send_request(std::string_view method, const std::string& url,
                        std::string_view body = {});

 private:
  os::Descriptor connect_socket(const config::HttpsUrl& url);

  tls::ClientContext tls_context_;
  Cancellation& cancellation_;
  std::optional<net::IpAddress> last_connected_ip_;  // is tried first
};

}  // namespace prws::acme
