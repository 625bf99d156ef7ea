#pragma once

#include <optional>
#include <string>
#include <vector>

#include "prws/http/status.hpp"
#include "prws/net/address.hpp"
#include "prws/os/clock.hpp"

// Groups of path options. The option table describes them.
namespace prws::routing {

struct FixedResponse {
  http::Status status{};
  std::string body;
};

struct MaintenanceOptions {
  bool applies_to(const net::IpAddress& client) const {
    return is_enabled && !net::is_in_networks(client, allow);
  }

  bool is_enabled{};
  std::vector<net::Network> allow;
  Duration retry_after{};
  std::string page;
};

enum class AccessFormat : std::uint8_t { combined, json };

// A limit that counts each client separately. Paths share the count if one table set their limit.
struct ClientLimit {
  unsigned value = 0;  // 0 is no limit
  std::uint64_t table_id = 0;
  Duration period = 1s;  // of a rate
};

// The options for which a site matches its path rules for each request, not only at a load. An
// empty one has the server's value.
struct RequestOptions {
  bool is_empty() const {
    return !max_rate && burst == 0 && max_requests.value == 0 && max_bandwidth == 0 &&
           !access_log && !access_format;
  }

  std::optional<ClientLimit> max_rate;
  unsigned burst = 0;
  ClientLimit max_requests;
  std::uint64_t max_bandwidth = 0;
  std::uint64_t max_bandwidth_after = 0;
  std::optional<std::string> access_log;  // an empty string is "off"
  std::optional<AccessFormat> access_format;
};

}  // namespace prws::routing
