#include "prws/http/forwarded.hpp"

#include <algorithm>

#include "prws/util/text.hpp"

namespace prws::http {

bool is_forwarded_https(std::string_view forwarded_proto) {
  return util::equals_ignore_case(util::trim_whitespace(util::take_until(forwarded_proto, ',')),
                                  "https");
}

net::IpAddress find_forwarded_client(net::IpAddress peer, std::string_view forwarded_for,
                                     std::span<const net::Network> trusted) {
  while (!forwarded_for.empty() && net::is_in_networks(peer, trusted)) {
    const std::size_t comma = forwarded_for.rfind(',');
    const std::string_view last = util::trim_whitespace(forwarded_for.substr(comma + 1));
    forwarded_for = forwarded_for.substr(0, comma == forwarded_for.npos ? 0 : comma);
    // Some proxies add the port. Any other invalid element becomes the unspecified address, so that
    // it cannot obtain the proxy's access rights.
    const auto with_port = net::Address::parse(last);
    peer = net::IpAddress::parse(last).value_or(
        with_port && !last.starts_with("localhost") ? with_port->ip : net::IpAddress());
  }
  return peer;
}

}  // namespace prws::http
