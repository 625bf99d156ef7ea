#pragma once

#include <span>
#include <string_view>

#include "prws/net/address.hpp"

namespace prws::http {

// True if X-Forwarded-Proto says that the client used HTTPS. The first element is the client's hop.
bool is_forwarded_https(std::string_view forwarded_proto);

// The last address that is not a trusted proxy, among X-Forwarded-For followed by `peer`.
net::IpAddress find_forwarded_client(net::IpAddress peer, std::string_view forwarded_for,
                                     std::span<const net::Network> trusted);

}  // namespace prws::http
