#include "prws/config/value_checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "prws/config/http_types.hpp"
#include "prws/http/date.hpp"
#include "prws/util/number.hpp"

namespace prws::config {
namespace {

// The variables of nginx, Apache, Caddy and Netlify. Other uses of $ are valid in URLs and headers.
constexpr auto variable_prefixes = std::to_array<std::string_view>(
    {"${",      "%{",       "{path}",        "{uri}",         "{host}",
     ":splat",  "$args",    "$arg_",         "$document_uri", "$host",
     "$http_",  "$is_args", "$query_string", "$remote_",      "$request",
     "$scheme", "$server_", "$ssl_",         "$status",       "$upstream_",
     "$uri"});

bool contains_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool has_variable(std::string_view text) {
  return std::ranges::any_of(variable_prefixes,
                             [&](std::string_view prefix) { return contains_text(text, prefix); });
}

bool has_backreference(std::string_view text) {
  return std::ranges::adjacent_find(text, [](char first, char second) {
           return (first == '$' || first == '\\') && second >= '0' && second <= '9';
         }) != text.end();
}

// `separator` is the character that may follow the number.
bool has_invalid_max_age(const std::string& value, char separator) {
  const std::string text = util::to_lowercase(value);
  const std::size_t start = text.find("max-age");
  if (start == std::string::npos) return false;
  std::string_view rest = std::string_view(text).substr(start);
  std::string_view seconds = util::trim_whitespace(util::take_until(rest, separator));
  if (util::take_until(seconds, '=') != "max-age") return true;
  if (seconds.size() > 2 && seconds.starts_with('"'))
    seconds = seconds.substr(1, seconds.size() - 2);
  return !util::parse_number<std::uint64_t>(seconds);
}

std::string diagnose_redirect(const std::string& source, const std::string& target) {
  if (contains_text(source, "#")) return "clients do not send the #fragment, so this never matches";
  if (has_backreference(target) || has_variable(target) ||
      (contains_text(source, "/:") && contains_text(target, "/:"))) {
    return "captures and variables such as $1 are not expanded; end both the path and the target "
           "with /* to keep the rest of the path, use `rewrites`, or write a literal $ as %24";
  }
  const std::size_t star = target.find('*');
  if (star != std::string::npos && (star + 1 != target.size() || !source.ends_with("/*"))) {
    return "a * is replaced only at the end of the target, and only if the path ends in /*; write "
           "a "
           "literal * as %2A";
  }
  return "";
}

std::string diagnose_header(const std::string& name, const std::string& value) {
  if (value.empty()) return "";
  if (name == "Te" || name == "Proxy-Connection") return "this hop-by-hop header is never sent";
  if (name == "Expires" && value != "0" && value != "-1" && !http::parse_date(value)) {
    return "clients treat anything but an HTTP date as already expired; for a lifetime, use "
           "headers.Cache-Control = \"max-age=SECONDS\"";
  }
  if (name == "Cache-Control" && (contains_text(value, ";") || has_invalid_max_age(value, ','))) {
    return "expected directives separated by commas, with max-age in seconds, like \"public, "
           "max-age=3600\"";
  }
  return "";
}

std::string diagnose_media_type(const std::string& extension, const std::string& media_type) {
  if (extension.find_first_of("*?[]{}|, ") != std::string::npos) {
    return "the key is one literal extension, not a pattern or a list; to set the type of all "
           "files "
           "that match a pattern, use headers.Content-Type under [paths.\"PATTERN\"]";
  }
  return contains_text(media_type, "/") ? "" : R"(expected a media type, like "text/plain")";
}

std::string diagnose_error_status(const std::string& status) {
  constexpr std::array supported_codes{401, 403, 404, 405, 410, 413, 429, 451, 500, 502, 503, 504};
  if (std::ranges::count(supported_codes, util::parse_number<int>(status).value_or(0)) > 0)
    return "";
  return fmt::format("this page is never sent; only {} can have an error page",
                     fmt::join(supported_codes, ", "));
}

bool is_valid_host(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    return net::IpAddress::parse(host.substr(1, host.size() - 2)).has_value();
  }
  return !host.empty() && host.find_first_of(":[]") == host.npos && !contains_text(host, "..") &&
         !host.starts_with('.');
}

std::string diagnose_origin(std::string_view origin) {
  if (!contains_text(origin, "://")) return "";
  if (origin.ends_with('/')) origin.remove_suffix(1);
  std::string_view host = origin.substr(origin.find("://") + 3);
  const std::size_t colon = host.ends_with(']') ? host.npos : host.rfind(':');
  const bool is_valid_port = colon == host.npos || colon + 1 == host.size() ||
                             util::parse_number<std::uint16_t>(host.substr(colon + 1));
  if (is_valid_port && is_valid_host(host.substr(0, colon))) return "";
  return fmt::format("no client sends the origin \"{}\": its host or port is invalid", origin);
}

}  // namespace

std::string diagnose_value(const OptionPath& path, const std::string& value) {
  const std::string& key = path.option->key;
  if (key == "redirects") return diagnose_redirect(path.member, value);
  if (key == "headers") return diagnose_header(http::normalize_header_name(path.member), value);
  if (key == "types") return diagnose_media_type(path.member, value);
  if (key == "error_pages") return diagnose_error_status(path.member);
  if (key == "cors") return diagnose_origin(value);
  if (key == "hosts" && !is_valid_host(value)) {
    return fmt::format("no client sends the host \"{}\"", value);
  }
  if (key == "hsts" && has_invalid_max_age(value, ';')) {
    return "browsers ignore the header unless max-age is a number of seconds, followed by a "
           "semicolon if there are more directives";
  }
  if (key == "index" && (value.find_first_of(",*") != std::string::npos ||
                         value.find(' ', value.find('.')) != std::string::npos)) {
    return R"(the value is one literal file name; write several as a list, like ["index.html", "index.htm"])";
  }
  return "";
}

std::string diagnose_literal(const OptionPath& path, const std::string& value) {
  const std::string& key = path.option->key;
  if (key != "headers" && key != "upstream.headers" && key != "fastcgi.params") return "";
  return has_variable(value) ? "variables are not expanded; the value is sent as it is written"
                             : "";
}

std::string diagnose_pattern(const std::string& pattern) {
  const bool has_alternation = contains_text(pattern, "(") && contains_text(pattern, "|");
  if (!has_alternation && !pattern.ends_with('$') && !contains_text(pattern, "(.*)")) return "";
  return "a path pattern is a glob with *, ? and [a-z], not a regular expression; write a table "
         "for "
         "each alternative, or a literal $ as [$]";
}

}  // namespace prws::config
