// Parses the input as a PROXY header, and as an X-Forwarded-For field.

#include "fuzz.hpp"
#include "prws/http/forwarded.hpp"
#include "prws/net/proxy_protocol.hpp"

void prws::test::fuzz(std::string_view input) {
  using State = net::ProxyHeader::State;
  const net::ProxyHeader header = net::parse_proxy_header(input);
  const net::ProxyHeader half = net::parse_proxy_header(input.substr(0, input.size() / 2));
  require(half.state == State::incomplete || half.state == header.state,
          "more input does not change a final state");
  if (header.state == State::complete) {
    require(header.size > 0 && header.size <= input.size(), "the header is within the input");
    require(net::parse_proxy_header(input.substr(0, header.size)).client == header.client,
            "bytes after the header are ignored");
    require(net::parse_proxy_header(input.substr(0, header.size - 1)).state == State::incomplete,
            "a truncated header is incomplete");
  }

  const net::IpAddress proxy = net::IpAddress::from_v4("\x0a\0\0\1");
  const net::IpAddress untrusted_peer = net::IpAddress::from_v4("\xc0\0\2\1");
  const std::array trusted{net::Network{proxy, 104}};
  require(http::find_forwarded_client(untrusted_peer, input, trusted) == untrusted_peer,
          "the field is ignored for an untrusted peer");
  const net::IpAddress client = http::find_forwarded_client(proxy, input, trusted);
  require(net::IpAddress::parse(client.to_string()) == client,
          "the client address round-trips through text");
}
