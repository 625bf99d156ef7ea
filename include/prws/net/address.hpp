#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace prws::net {

// An IPv6 address, or an IPv4 one in its mapped form, ::ffff:a.b.c.d.
struct IpAddress {
  std::array<std::uint8_t, 16> bytes{};

  static IpAddress from_v4(const void* four_bytes);
  static std::optional<IpAddress> parse(std::string_view text);

  bool is_v4() const;
  bool is_wildcard() const;

  // The 4 or 16 bytes of the address as they appear in a sockaddr.
  std::span<const std::uint8_t> get_native_bytes() const {
    return std::span(bytes).last(is_v4() ? 4 : 16);
  }

  using Text = std::array<char, 46>;
  std::string_view format_to(Text& buffer) const;
  std::string to_string() const;

  bool operator==(const IpAddress&) const = default;
};

struct Address {
  IpAddress ip;
  std::uint16_t port = 0;

  // "127.0.0.1:80", "[::1]:80" or "localhost:80".
  static std::optional<Address> parse(std::string_view text);

  // Like `parse`, but also accepts a host name, and the port is optional. Throws
  // std::runtime_error.
  static Address resolve(const std::string& text, std::uint16_t default_port);

  std::string to_string() const;

  // True if this address and `other` cannot both be bound.
  bool conflicts_with(const Address& other) const {
    return port != 0 && port == other.port && ip.is_v4() == other.ip.is_v4() &&
           (ip == other.ip || ip.is_wildcard() || other.ip.is_wildcard());
  }

  bool operator==(const Address&) const = default;
};

// The addresses of a host name, in order of preference. It blocks. Throws std::runtime_error.
std::vector<IpAddress> resolve_host(const std::string& host);

struct Network {
  IpAddress base;
  unsigned bits = 0;  // prefix length in the 128-bit form

  // "10.0.0.0/8", "fd00::/8", or one address.
  static std::optional<Network> parse(std::string_view text);
  bool contains(const IpAddress& ip) const;

  bool operator==(const Network&) const = default;
};

bool is_in_networks(const IpAddress& address, std::span<const Network> networks);

}  // namespace prws::net
