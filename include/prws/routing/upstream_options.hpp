#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "prws/os/clock.hpp"

namespace prws::routing {

// One element of upstream.url, php.address or fastcgi.address.
struct UpstreamUrl {
  // "http://HOST[:PORT]", "https://HOST[:PORT]" or "unix:PATH". Without `has_scheme`, the form for
  // TCP is "HOST:PORT".
  static std::optional<UpstreamUrl> parse(std::string_view text, bool has_scheme);

  std::string text;       // in canonical form
  std::string authority;  // for a request that has no Host
  std::string host;       // an IPv6 address has no brackets
  std::uint16_t port = 0;
  bool is_tls = false;
  std::string unix_path;
};

enum class UpstreamProtocol : std::uint8_t { none, http, fastcgi, php };

// The options that define a group of servers. Paths with equal options share one group.
struct UpstreamGroupOptions {
  std::uint64_t compute_id() const;

  UpstreamProtocol protocol = UpstreamProtocol::none;
  std::vector<UpstreamUrl> urls;
  std::string ca_file;
  std::string server_name;
  std::string health_path;
  std::map<std::string, std::string>
      health_headers;  // upstream.headers, if there is a health check
  Duration health_interval{};
  unsigned max_requests{};
  unsigned max_queue{};
};

// The path options for forwarding. The option table describes them.
struct UpstreamOptions : UpstreamGroupOptions {
  bool is_enabled() const { return protocol != UpstreamProtocol::none; }
  bool is_php() const { return protocol == UpstreamProtocol::php; }

  // True if the PHP script at the URL path `path` may run.
  bool allows_script(const std::string& path) const;

  bool try_files{};
  bool cache{};
  std::string strip_prefix;  // normalised, with no trailing slash
  Duration timeout{};
  Duration connect_timeout{};
  Duration tunnel_timeout{};
  std::vector<std::string> php_scripts;
  std::string php_fallback;
};

}  // namespace prws::routing
