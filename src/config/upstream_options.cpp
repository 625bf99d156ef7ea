// The rows of the option table for the reverse proxy and FastCGI. options.cpp describes how to add
// one.

#include "prws/config/declare.hpp"
#include "prws/config/http_types.hpp"
#include "prws/http/target.hpp"

namespace prws::config {
namespace {

using routing::PathOptions;
using routing::UpstreamOptions;
using routing::UpstreamProtocol;
using routing::UpstreamUrl;

template <class Field, class Owner, class Value>
Option declare_upstream(std::string key, Field Owner::*field, const Type<Value>& type,
                        std::string default_value, std::string help) {
  return declare_nested<PathOptions>(
      std::move(key), [field](PathOptions& path) -> auto& { return path.upstream.*field; }, type,
      std::move(default_value), std::move(help));
}

Type<UpstreamUrl> create_url_type(UpstreamProtocol protocol) {
  const bool is_http = protocol == UpstreamProtocol::http;
  return {
      is_http
          ? R"(a URL with no path, like "http://127.0.0.1:3000", "https://app.internal" or "unix:/run/app.sock")"
          : R"(an address, like "unix:/run/php/php-fpm.sock" or "127.0.0.1:9000")",
      [is_http](const std::string& text, const Assignment&) {
        const std::size_t scheme_end = text.find("://");
        const auto url = UpstreamUrl::parse(text, is_http);
        if (!url && scheme_end != text.npos &&
            UpstreamUrl::parse(text.substr(0, text.find('/', scheme_end + 3)), is_http)) {
          throw Error(
              "the URL must have no path, because the request's path is forwarded as it is; "
              "upstream.strip_prefix removes a prefix from it");
        }
        return has_control_character(text) ? std::nullopt : url;
      }};
}

// The three address options set the same fields, so that the most specific table decides.
Option declare_servers(std::string key, UpstreamProtocol protocol, std::string help) {
  const Type<UpstreamUrl> type = create_url_type(protocol);
  const auto make_setter = [type, protocol](const Assignment& assignment, const std::string&) {
    const bool is_off =
        assignment.values.size() == 1 && parse_boolean(assignment.values[0]) == false;
    const auto urls = is_off ? std::vector<UpstreamUrl>() : type.parse_list(assignment);
    return AnySetter(Setter<PathOptions>([protocol, urls](PathOptions& path) {
      path.upstream.protocol = urls.empty() ? UpstreamProtocol::none : protocol;
      path.upstream.urls = urls;
    }));
  };
  return {.key = std::move(key),
          .member = "",
          .default_value = "",
          .help = std::move(help),
          .type = type.description + R"(, a list of those, or "off")",
          .scope = Scope::path,
          .make_setter = make_setter};
}

// A URL path, or false for none.
Type<std::string> create_optional_path_type(std::string description, auto convert) {
  return types::string(std::move(description), [convert](const std::string& text) {
    if (parse_boolean(text) == false) return std::optional<std::string>("");
    return text.starts_with('/') ? std::optional<std::string>(convert(text)) : std::nullopt;
  });
}

Type<std::string> create_request_header_type() {
  return types::string("the name of a header that is not hop-by-hop", [](const std::string& text) {
    const bool is_valid = util::is_token(text) && !http::HopByHopFilter({}).matches({text, ""});
    return is_valid ? std::optional(http::normalize_header_name(text)) : std::nullopt;
  });
}

std::vector<Option> declare_proxy_options() {
  using namespace types;
  const auto prefix_type = create_optional_path_type(
      R"(true, false or a URL path, like "/api")", [](const std::string& text) {
        auto prefix = normalize_url_path(text);
        if (prefix && prefix->ends_with('/')) prefix->pop_back();
        return text.find_first_of("*?[") == text.npos ? prefix : std::nullopt;
      });
  return {
      declare_servers(
          "upstream.url", UpstreamProtocol::http,
          "The HTTP/1.1 server to forward requests to. Requests are balanced over a list."),
      declare_upstream(
          "upstream.try_files", &UpstreamOptions::try_files, boolean(), "false",
          "A GET or HEAD request that names a file gets the file. Others are forwarded."),
      declare_upstream("upstream.strip_prefix", &UpstreamOptions::strip_prefix, prefix_type,
                       "false",
                       "Leading path segments to remove before forwarding, and to send as "
                       "X-Forwarded-Prefix. `true` is the directory that the [paths] table names."),
      declare_table("upstream.headers", "NAME", &PathOptions::upstream_headers,
                    create_request_header_type(), header_value(),
                    "A request header for the upstream, in place of the client's. An empty value "
                    "removes the header."),
      declare("max_body_size", &PathOptions::max_body_size, byte_size("0B", "1024TiB"), "100MiB",
              "Maximum size of a request body that is forwarded. A larger one gets a 413. Unlike "
              "in nginx, 0 allows no body."),
      declare_upstream("upstream.timeout", &UpstreamOptions::timeout, duration("10ms", "24h"),
                       "60s",
                       "For the upstream to send or accept the next bytes, after which the "
                       "response is a 504. It also limits the time in the queue."),
      declare_upstream("upstream.connect_timeout", &UpstreamOptions::connect_timeout,
                       duration("10ms", "24h"), "5s", "For a connect and its TLS handshake."),
      declare_upstream("upstream.tunnel_timeout", &UpstreamOptions::tunnel_timeout,
                       duration("10ms", "168h"), "1h",
                       "How long a WebSocket or an event stream may be idle."),
  };
}

std::vector<Option> declare_group_options() {
  using namespace types;
  const auto name_type = string("a host name, or empty", [](const std::string& text) {
    return util::CharacterSet("-._").contains_all(text) ? std::optional(text) : std::nullopt;
  });
  const auto server_type = string("a URL or an address that `prws ctl upstreams` shows",
                                  [](const std::string& text) { return std::optional(text); });
  return {
      declare_upstream(
          "upstream.health_path", &UpstreamOptions::health_path,
          create_optional_path_type(R"(false or a URL path, like "/health")", http::encode_url),
          "false",
          "A path to request from each server periodically. A server is down after two checks in a "
          "row without a 2xx or 3xx status, and up after one with."),
      declare_upstream("upstream.health_interval", &UpstreamOptions::health_interval,
                       duration("10ms", "24h"), "2s", "The time between health checks."),
      declare_upstream("upstream.max_requests", &UpstreamOptions::max_requests, integer(1, 1 << 20),
                       "4096",
                       "Maximum requests in progress at the servers of a group. Established "
                       "WebSockets and event streams do not count."),
      declare_upstream("upstream.max_queue", &UpstreamOptions::max_queue, integer(0, 1 << 20),
                       "1024",
                       "Maximum requests that wait because of `upstream.max_requests`. Further "
                       "requests get a 503."),
      declare_upstream("upstream.ca_file", &UpstreamOptions::ca_file, file_path({"off"}), "off",
                       "The trusted certificates for an https:// upstream, in PEM format, in place "
                       "of the system's."),
      declare_upstream(
          "upstream.server_name", &UpstreamOptions::server_name, name_type, "\"\"",
          "The name for SNI and certificate verification, in place of the URL's host."),
      declare("upstream.disabled", &Settings::disabled_upstreams, server_type, "[]",
              "Upstream servers that get no new requests. `prws ctl upstreams disable` adds one."),
  };
}

std::vector<Option> declare_response_cache_options() {
  using namespace types;
  return {
      declare_upstream(
          "upstream.cache", &UpstreamOptions::cache, boolean(), "false",
          "Cache the responses of the upstream, PHP or FastCGI server, as far as their "
          "headers allow."),
      declare(
          "response_cache.max_bytes", &Settings::response_cache_bytes,
          auto_or(byte_size("64KiB", "1TiB")), "auto",
          "Maximum memory for cached responses. \"auto\" is 1/8 of usable memory, up to 256MiB."),
      declare("response_cache.max_entry_size", &Settings::max_cached_response_size,
              byte_size("0B", "1GiB"), "8MiB",
              "A larger body is forwarded and not cached. So is one above 1/16 of "
              "`response_cache.max_bytes`."),
  };
}

std::vector<Option> declare_fastcgi_options() {
  using namespace types;
  const auto script_type =
      string(R"(a pattern that begins with /, like "/wp-*.php" or "/admin/*")",
             [](const std::string& text) {
               return normalize_url_path(text.ends_with('/') ? text + "*" : text);
             });
  const auto fallback_type = create_optional_path_type(
      "false, or the URL path of a .php file", [](const std::string& text) {
        return text.ends_with(".php") ? normalize_url_path(text) : std::nullopt;
      });
  const auto variable_type = string("a variable name", [](const std::string& text) {
    return util::is_token(text) ? std::optional(text) : std::nullopt;
  });
  return {
      declare_servers(
          "php.address", UpstreamProtocol::php,
          "The PHP-FPM server that runs the site's scripts. Other files are served directly."),
      declare_upstream(
          "php.scripts", &UpstreamOptions::php_scripts, script_type, "[]",
          "The scripts that may run, besides /index.php and `php.fallback`. A * does not match a "
          "slash, but a trailing /* matches everything under the directory."),
      declare_upstream("php.fallback", &UpstreamOptions::php_fallback, fallback_type, "/index.php",
                       "The script for a path that names no file."),
      declare_servers("fastcgi.address", UpstreamProtocol::fastcgi,
                      "A FastCGI server to forward every request to. For PHP, use `php.address`."),
      declare_table("fastcgi.params", "NAME", &PathOptions::fastcgi_params, variable_type,
                    header_value(),
                    "A variable for PHP or FastCGI. An empty value removes the variable."),
      declare("spool.directory", &Settings::spool_directory, file_path(), "/var/tmp",
              "The directory for the unlinked files that hold large FastCGI bodies."),
      declare("spool.max_bytes", &Settings::spool_bytes, byte_size("0B", "1024TiB"), "1GiB",
              "Maximum total size of those files. At the limit an upload gets a 503, and a "
              "response is read only as fast as its client reads."),
  };
}

}  // namespace

std::vector<Option> declare_upstream_options() {
  std::vector<Option> rows = declare_proxy_options();
  std::ranges::move(declare_group_options(), std::back_inserter(rows));
  std::ranges::move(declare_response_cache_options(), std::back_inserter(rows));
  std::ranges::move(declare_fastcgi_options(), std::back_inserter(rows));
  return rows;
}

}  // namespace prws::config
