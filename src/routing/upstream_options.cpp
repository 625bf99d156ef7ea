#include "prws/routing/upstream_options.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/un.h>

#include "prws/net/address.hpp"
#include "prws/util/hash.hpp"
#include "prws/util/number.hpp"
#include "prws/util/text.hpp"

namespace prws::routing {

std::optional<UpstreamUrl> UpstreamUrl::parse(std::string_view text, bool has_scheme) {
  UpstreamUrl url;
  const std::string lowercase = util::to_lowercase(text);
  if (lowercase.starts_with("unix:")) {
    url.unix_path = text.substr(lowercase.starts_with("unix:///") ? 7 : 5);
    url.text = "unix:" + url.unix_path;
    url.authority = "localhost";
    const bool is_valid =
        url.unix_path.starts_with('/') && url.unix_path.size() < sizeof(sockaddr_un::sun_path);
    return is_valid ? std::optional(url) : std::nullopt;
  }

  url.is_tls = has_scheme && lowercase.starts_with("https://");
  const std::string_view scheme = !has_scheme ? "" : url.is_tls ? "https://" : "http://";
  if (!lowercase.starts_with(scheme)) return std::nullopt;
  std::string_view host = std::string_view(lowercase).substr(scheme.size());
  if (host.ends_with('/')) host.remove_suffix(1);
  url.authority = host;
  url.text = fmt::format("{}{}", scheme, host);

  if (const std::size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    url.port = util::parse_number<std::uint16_t>(host.substr(colon + 1)).value_or(0);
    host = host.substr(0, colon);
  } else if (has_scheme) {
    url.port = url.is_tls ? 443 : 80;
  }
  const bool is_ipv6 = host.starts_with('[') && host.ends_with(']');
  url.host = is_ipv6 ? host.substr(1, host.size() - 2) : host;
  const bool is_valid_host = is_ipv6
                                 ? net::IpAddress::parse(url.host).has_value()
                                 : !host.empty() && util::CharacterSet("-._").contains_all(host);
  return is_valid_host && url.port != 0 ? std::optional(url) : std::nullopt;
}

std::uint64_t UpstreamGroupOptions::compute_id() const {
  if (protocol == UpstreamProtocol::none) return 0;
  std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}", static_cast<int>(protocol), ca_file, server_name,
                  health_path, health_interval.count(), max_requests, max_queue);
  for (const UpstreamUrl& url : urls) key.append("\n").append(url.text);
  for (const auto& [name, value] : health_headers) key += fmt::format("\n{}: {}", name, value);
  return util::hash_text(key);
}

// A * does not match a slash, or "/wp-*.php" would match /wp-content/uploads/x.php.
bool UpstreamOptions::allows_script(const std::string& path) const {
  const auto matches = [&](const std::string& pattern) {
    const int flags = FNM_PATHNAME | (pattern.ends_with("/*") ? FNM_LEADING_DIR : 0);
    return ::fnmatch(pattern.c_str(), path.c_str(), flags) == 0;
  };
  return path == "/index.php" || path == php_fallback || std::ranges::any_of(php_scripts, matches);
}

}  // namespace prws::routing
