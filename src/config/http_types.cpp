#include "prws/config/http_types.hpp"

#include <array>
#include <cctype>
#include <memory_resource>

#include "prws/http/target.hpp"
#include "prws/util/number.hpp"

namespace prws::config {
namespace {

// The server computes these for each response.
constexpr auto reserved_headers = std::to_array<std::string_view>(
    {"Accept-Ranges", "Connection", "Content-Length", "Content-Range", "Date", "Etag", "Keep-Alive",
     "Last-Modified", "Location", "Transfer-Encoding", "Upgrade"});

std::optional<std::string> accept_if(bool is_valid, std::string text) {
  return is_valid ? std::optional(std::move(text)) : std::nullopt;
}

// Clients send an IPv6 address in its shortest form.
std::string normalize_host(const std::string& host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    const auto address = net::IpAddress::parse(host.substr(1, host.size() - 2));
    if (address && !address->is_v4()) return "[" + address->to_string() + "]";
  }
  return util::to_lowercase(host);
}

// Browsers omit the default port of the scheme, and leading zeros.
std::string normalize_origin(const std::string& scheme, std::string authority) {
  std::string port_suffix;
  const std::size_t colon = authority.rfind(':');
  if (colon != std::string::npos && !authority.ends_with(']')) {
    const std::string digits = authority.substr(colon + 1);
    const auto port = util::parse_number<std::uint16_t>(digits);
    const bool is_default =
        digits.empty() || (scheme == "http" && port == 80) || (scheme == "https" && port == 443);
    if (!is_default) port_suffix = ":" + (port ? std::to_string(*port) : digits);
    authority.resize(colon);
  }
  return fmt::format("{}://{}{}", scheme, normalize_host(authority), port_suffix);
}

std::optional<routing::Redirect> parse_redirect(std::string_view text) {
  using enum http::Status;
  http::Status status = moved_permanently;
  for (const auto candidate :
       {moved_permanently, found, see_other, temporary_redirect, permanent_redirect}) {
    if (!text.starts_with(fmt::format("{} ", http::to_code(candidate)))) continue;
    status = candidate;
    text = util::trim_whitespace(text.substr(4));
  }
  const std::size_t scheme_end = text.find("://");
  // The text that replaces a * must not be able to extend the host.
  const bool is_valid = text.starts_with('/') ||
                        (scheme_end != text.npos && util::is_token(text.substr(0, scheme_end)) &&
                         (!text.ends_with('*') || text.find('/', scheme_end + 3) != text.npos));
  if (!is_valid) return std::nullopt;
  return routing::Redirect{status, http::encode_url(text)};
}

}  // namespace

std::optional<std::string> normalize_url_path(const std::string& text) {
  std::pmr::monotonic_buffer_resource scratch;
  const auto path = http::normalize_path(text, scratch);
  return path ? std::optional(std::string(*path)) : std::nullopt;
}

namespace types {

Type<std::string> url_path() { return string("a URL path that begins with /", normalize_url_path); }

Type<std::string> mount_prefix() {
  return string(R"(a URL path other than /, like "/downloads")", [](const std::string& text) {
    std::string prefix = normalize_url_path(text).value_or("");
    if (prefix.ends_with('/')) prefix.pop_back();
    return accept_if(!prefix.empty() && !prefix.ends_with('*'), prefix);
  });
}

Type<std::string> redirect_source() {
  return string(
      "a URL path with no query, and no * except a trailing /*", [](const std::string& text) {
        const std::string stem = text.substr(0, text.size() - (text.ends_with("/*") ? 1 : 0));
        return stem.find_first_of("*?") == stem.npos ? normalize_url_path(text) : std::nullopt;
      });
}

Type<routing::Redirect> redirect_target() {
  return {"a URL or a path, optionally after 301 (the default), 302, 303, 307 or 308 and a space",
          [](const std::string& text, const Assignment&) { return parse_redirect(text); }};
}

Type<std::string> spa_page() {
  return string("true, false or a URL path", [](const std::string& text) {
    const auto flag = parse_boolean(text);
    return flag ? std::optional<std::string>(*flag ? "/index.html" : "") : normalize_url_path(text);
  });
}

Type<std::string> hsts() {
  return {R"(true, false or a value like "max-age=600; includeSubDomains")",
          [](const std::string& text, const Assignment& assignment) {
            const auto flag = parse_boolean(text);
            if (flag) return std::optional<std::string>(*flag ? "max-age=31536000" : "");
            return util::to_lowercase(text).starts_with("max-age=")
                       ? header_value().try_parse(text, assignment)
                       : std::nullopt;
          }};
}

Type<std::int64_t> https_port() {
  return {"true, false or a port", [](const std::string& text, const Assignment& assignment) {
            const auto flag = parse_boolean(text);
            return flag ? std::optional<std::int64_t>(*flag ? first_tls_port : 0)
                        : integer(1, 65535).try_parse(text, assignment);
          }};
}

Type<std::string> header_name() {
  return string("the name of a header that prws does not compute", [](const std::string& text) {
    const std::string name = http::normalize_header_name(text);
    return accept_if(util::is_token(name) && std::ranges::count(reserved_headers, name) == 0, name);
  });
}

Type<std::string> header_value() {
  return string("text on one line", [](const std::string& text) {
    return accept_if(!has_control_character(text), std::string(util::trim_whitespace(text)));
  });
}

Type<std::string> host() {
  return string(R"(an ASCII host name with no port, like "example.com", "*.example.com" or "*")",
                [](std::string text) {
                  if (text.ends_with('.')) text.pop_back();
                  const std::string name = text.substr(text.starts_with("*.") ? 2 : 0);
                  const bool is_ipv6 = name.starts_with('[') && name.ends_with(']');
                  const bool is_name = !name.empty() && name[0] != '.' &&
                                       util::CharacterSet("-._").contains_all(name);
                  return accept_if(text == "*" || is_name || is_ipv6, normalize_host(text));
                });
}

Type<std::string> origin() {
  return string(R"(an origin, like "https://app.example", or "*")",
                [](std::string text) -> std::optional<std::string> {
                  if (text.ends_with('/')) text.pop_back();
                  const std::size_t scheme_end = text.find("://");
                  if (scheme_end == text.npos) return accept_if(text == "*", text);
                  const std::string scheme = util::to_lowercase(text.substr(0, scheme_end));
                  const std::string authority = text.substr(scheme_end + 3);
                  return accept_if(util::is_token(scheme) &&
                                       util::CharacterSet("-._:[]").contains_all(authority),
                                   normalize_origin(scheme, authority));
                });
}

Type<std::string> extension() {
  return string("a file extension: the text after the last dot", [](std::string_view text) {
    if (text.starts_with('.')) text.remove_prefix(1);
    return accept_if(text.find_first_of("./") == text.npos, util::to_lowercase(text));
  });
}

Type<std::string> error_status() {
  return {"a status from 400 to 599", [](const std::string& text, const Assignment& assignment) {
            const auto code = integer(400, 599).try_parse(text, assignment);
            return code ? std::optional(std::to_string(*code)) : std::nullopt;
          }};
}

}  // namespace types
}  // namespace prws::config
