#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "prws/net/address.hpp"

namespace prws::net {

struct ProxyHeader {
  enum class State { incomplete, invalid, complete };

  State state = State::incomplete;
  std::size_t size = 0;
  std::optional<IpAddress> client;  // absent for the proxy's own health checks
  bool is_tls = false;              // the client connected to the proxy over TLS
};

// Parses a PROXY protocol header of version 1 or 2 at the start of `input`.
ProxyHeader parse_proxy_header(std::string_view input);

}  // namespace prws::net
