#include "prws/net/address.hpp"

#include <arpa/inet.h>
#include <fmt/compile.h>
#include <fmt/format.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "prws/util/number.hpp"

namespace prws::net {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

IpAddress IpAddress::from_v4(const void* four_bytes) {
  IpAddress ip;
  std::memcpy(std::ranges::copy(v4_prefix, ip.bytes.data()).out, four_bytes, 4);
  return ip;
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  Text terminated{};
  if (text.size() >= terminated.size() || text.find('\0') != text.npos) return std::nullopt;
  text.copy(terminated.data(), text.size());
  IpAddress ip;
  if (::inet_pton(AF_INET, terminated.data(), ip.bytes.data()) == 1)
    return from_v4(ip.bytes.data());
  if (::inet_pton(AF_INET6, terminated.data(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

bool IpAddress::is_v4() const {
  return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin());
}

bool IpAddress::is_wildcard() const {
  return std::all_of(bytes.begin() + (is_v4() ? v4_prefix.size() : 0), bytes.end(),
                     [](std::uint8_t byte) { return byte == 0; });
}

std::string_view IpAddress::format_to(Text& buffer) const {
  if (!is_v4()) return ::inet_ntop(AF_INET6, bytes.data(), buffer.data(), sizeof buffer);
  // inet_ntop calls sprintf, which would double the cost of an access log line.
  return {buffer.data(), fmt::format_to(buffer.data(), FMT_COMPILE("{}.{}.{}.{}"), bytes[12],
                                        bytes[13], bytes[14], bytes[15])};
}

std::string IpAddress::to_string() const {
  Text buffer;
  return std::string(format_to(buffer));
}

std::optional<Address> Address::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const auto port = util::parse_number<std::uint16_t>(text.substr(colon + 1));
  if (colon == text.npos || !port) return std::nullopt;

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto ip = IpAddress::parse(host == "localhost" ? "127.0.0.1" : host);
  if (!ip || ip->is_v4() == bracketed) return std::nullopt;
  return Address{*ip, *port};
}

Address Address::resolve(const std::string& text, std::uint16_t default_port) {
  const bool has_port = text.find(':') != text.npos && !text.ends_with(']');
  const std::string host_port = has_port ? text : fmt::format("{}:{}", text, default_port);
  if (const auto address = parse(host_port)) return *address;

  const std::size_t colon = host_port.rfind(':');
  const auto port = util::parse_number<std::uint16_t>(host_port.substr(colon + 1));
  if (!port) throw std::runtime_error(text + ": expected a port from 1 to 65535");
  return {resolve_host(host_port.substr(0, colon)).front(), *port};
}

std::vector<IpAddress> resolve_host(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* results = nullptr;
  const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &results);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(results, ::freeaddrinfo);
  std::vector<IpAddress> addresses;
  for (const addrinfo* result = results; result != nullptr; result = result->ai_next) {
    IpAddress::Text text{};
    ::getnameinfo(result->ai_addr, result->ai_addrlen, text.data(), text.size(), nullptr, 0,
                  NI_NUMERICHOST);
    const auto ip = IpAddress::parse(text.data());
    if (ip && std::ranges::count(addresses, *ip) == 0) addresses.push_back(*ip);
  }
  if (addresses.empty()) {
    throw std::runtime_error(fmt::format("cannot resolve {}: {}", host,
                                         ::gai_strerror(error != 0 ? error : EAI_NONAME)));
  }
  return addresses;
}

std::string Address::to_string() const {
  return ip.is_v4() ? fmt::format("{}:{}", ip.to_string(), port)
                    : fmt::format("[{}]:{}", ip.to_string(), port);
}

std::optional<Network> Network::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::string_view address = text.substr(0, slash);
  const auto base = IpAddress::parse(address);
  if (!base) return std::nullopt;
  const unsigned width = address.find(':') == address.npos ? 32 : 128;
  const auto bits =
      slash == text.npos ? width : util::parse_number<unsigned>(text.substr(slash + 1));
  if (!bits || *bits > width) return std::nullopt;
  return Network{*base, *bits + 128 - width};
}

bool Network::contains(const IpAddress& ip) const {
  const unsigned byte_count = bits / 8;
  return std::equal(base.bytes.begin(), base.bytes.begin() + byte_count, ip.bytes.begin()) &&
         (bits % 8 == 0 || (base.bytes[byte_count] ^ ip.bytes[byte_count]) >> (8 - bits % 8) == 0);
}

bool is_in_networks(const IpAddress& address, std::span<const Network> networks) {
  return std::ranges::any_of(networks,
                             [&](const Network& network) { return network.contains(address); });
}

}  // namespace prws::net
