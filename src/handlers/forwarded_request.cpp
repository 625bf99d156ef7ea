#include "prws/handlers/forwarded_request.hpp"

#include <fmt/format.h>

#include "prws/handlers/request_rules.hpp"
#include "prws/http/target.hpp"
#include "prws/net/socket.hpp"
#include "prws/routing/path_ambiguity.hpp"

namespace prws::handlers {
namespace {

using http::Header;
using http::HeaderKind;

bool has_path_prefix(std::string_view path, std::string_view prefix) {
  return !prefix.empty() && path.starts_with(prefix) && http::is_segment_end(path, prefix.size());
}

http::OriginForm get_forwarded_form(http::Stream& stream) {
  http::OriginForm form = http::get_origin_form(stream.request, stream.arena);
  if (const std::string_view target = get_rewritten_target(stream); !target.empty())
    form.target = target;
  return form;
}

// A FastCGI application also gets the path before a rewrite, in REQUEST_URI.
bool is_source_path_ambiguous(http::Stream& stream, const routing::VirtualHost& site) {
  const routing::Policy* source = get_source_policy(stream);
  if (source == nullptr) return false;
  const std::string_view target = http::get_origin_form(stream.request, stream.arena).target;
  return routing::is_path_ambiguous(site, target.substr(0, target.find('?')), *source);
}

// The size of the part of `target` that has as many segments as `prefix`.
std::size_t get_raw_prefix_size(std::string_view target, std::string_view prefix) {
  const std::string_view path = target.substr(0, target.find('?'));
  std::size_t size = 0;
  for (auto count = std::ranges::count(prefix, '/'); count > 0; --count)
    size = std::min(path.find('/', size + 1), path.size());
  return size;
}

// False if the backend could take the rest for another path than the one after the prefix.
bool can_strip_prefix(std::string_view raw_path, std::string_view prefix, http::Scratch& scratch) {
  const std::size_t size = get_raw_prefix_size(raw_path, prefix);
  const std::string_view rest = raw_path.substr(size);
  return http::normalize_path(raw_path.substr(0, size), scratch) == prefix &&
         !rest.starts_with("//") && !rest.starts_with("/\\") &&
         (rest.empty() || http::normalize_path(rest, scratch));
}

class RequestHeaderWriter {
 public:
  RequestHeaderWriter(const routing::Policy& policy, const RequestOrigin& origin,
                      fmt::memory_buffer& lines)
      : policy_(policy), origin_(origin), lines_(lines) {}

  // Unless upstream.headers replaces it.
  void add_header(std::string_view name, std::string_view value) {
    const auto has_same_name = [&](const auto& configured) {
      return util::equals_ignore_case(configured.first, name);
    };
    if (std::ranges::none_of(policy_.upstream_headers, has_same_name))
      http::append_header(lines_, name, value);
  }

  void add_client_header(const Header& header) {
    if (header.kind == HeaderKind::not_forwarded) return;
    if (std::ranges::any_of(header.name, [](char c) { return c == '_' || c == '.'; }))
      return telemetry::count(telemetry::Counter::upstream_dropped_headers);
    if (header.kind == HeaderKind::cookie) {
      cookies_.append(cookies_.empty() ? "" : "; ").append(header.value);
    } else if (header.kind != HeaderKind::forwarding) {
      add_header(header.name, header.value);
    } else if (origin_.is_trusted_proxy) {
      add_proxy_header(header);
    }
  }

  void add_own_headers(const http::Stream& stream, std::string_view authority,
                       std::string_view stripped_prefix) {
    if (!cookies_.empty()) add_header("Cookie", cookies_);
    net::IpAddress::Text text;
    add_header("X-Forwarded-For", forwarded_for_.append(origin_.peer.format_to(text)));
    add_header("X-Forwarded-Proto", stream.is_secure ? "https" : "http");
    if (!has_forwarded_host_ && !authority.empty()) add_header("X-Forwarded-Host", authority);
    if (!stripped_prefix.empty()) forwarded_prefix_ += http::encode_path(stripped_prefix);
    if (!forwarded_prefix_.empty()) add_header("X-Forwarded-Prefix", forwarded_prefix_);
    for (const auto& [name, value] : policy_.upstream_headers) {
      if (!value.empty()) http::append_header(lines_, name, value);
    }
  }

 private:
  void add_proxy_header(const Header& header) {
    has_forwarded_host_ |= header.has_name("x-forwarded-host");
    if (header.has_name("x-forwarded-for")) {
      forwarded_for_.append(header.value).append(", ");
    } else if (header.has_name("x-forwarded-prefix")) {
      forwarded_prefix_ = header.value;
    } else if (!header.has_name("x-forwarded-proto")) {
      add_header(header.name, header.value);
    }
  }

  const routing::Policy& policy_;
  const RequestOrigin& origin_;
  fmt::memory_buffer& lines_;
  std::string cookies_;
  std::string forwarded_for_;
  std::string forwarded_prefix_;
  bool has_forwarded_host_ = false;
};

// The variables of RFC 3875 that do not follow from the headers, and those that PHP adds. There is
// no PATH_TRANSLATED, because PHP with cgi.fix_pathinfo=0 would run the file that it names.
void add_cgi_variables(codec::ClientRequest& request, http::Stream& stream,
                       const routing::Policy& policy, const files::PhpScript* script,
                       std::string_view authority, const RequestOrigin& origin) {
  const auto add = [&](std::string name, std::string_view value) {
    request.variables.emplace_back(std::move(name), value);
  };
  const std::string& prefix = script != nullptr ? script->url_path : policy.upstream.strip_prefix;
  const bool has_prefix = has_path_prefix(stream.path, prefix);
  const std::string_view query = http::get_query(request.target);
  const std::string_view port =
      authority.substr(std::min(stream.host.size() + 1, authority.size()));
  const std::string server_address = origin.get_server_address().to_string();

  add("GATEWAY_INTERFACE", "CGI/1.1");
  add("SERVER_SOFTWARE", "prws");
  add("SERVER_PROTOCOL", http::get_version_name(stream.request.version));
  add("SERVER_NAME", stream.host.empty() ? server_address : stream.host);
  add("SERVER_PORT", !port.empty() ? port : stream.is_secure ? "443" : "80");
  add("SERVER_ADDR", server_address);
  add("REMOTE_ADDR", stream.client.to_string());
  add("REQUEST_SCHEME", stream.is_secure ? "https" : "http");
  if (stream.is_secure) add("HTTPS", "on");
  add("REQUEST_URI", http::get_origin_form(stream.request, stream.arena).target);
  add("QUERY_STRING", query.substr(query.empty() ? 0 : 1));
  add("SCRIPT_NAME", script != nullptr || has_prefix ? prefix : "");
  const std::string_view path_info = has_prefix          ? stream.path.substr(prefix.size())
                                     : script != nullptr ? ""
                                                         : stream.path;
  if (!path_info.empty()) add("PATH_INFO", path_info);
  if (!stream.user.empty()) {
    add("AUTH_TYPE", "Basic");
    add("REMOTE_USER", stream.user);
  }
  if (script != nullptr) {
    add("SCRIPT_FILENAME", script->file);
    add("DOCUMENT_ROOT", script->document_root);
    add("REDIRECT_STATUS", "200");
  }
  for (const auto& [name, value] : policy.fastcgi_params)
    request.variables.emplace_back(name, value.empty() ? std::nullopt : std::optional(value));
}

}  // namespace

net::IpAddress RequestOrigin::get_server_address() const {
  return server_address ? *server_address
                        : net::get_local_address(socket).value_or(net::Address()).ip;
}

std::string_view diagnose_forwarded_target(http::Stream& stream, const routing::VirtualHost& site,
                                           const routing::Policy& policy) {
  const std::string_view target = get_forwarded_form(stream).target;
  const auto is_invalid = [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '#'; };
  if (std::ranges::any_of(target, is_invalid))
    return ": the target has a space, a control character or #";
  const std::string_view raw_path = target.substr(0, target.find('?'));
  const std::string& prefix = policy.upstream.strip_prefix;
  if (routing::is_path_ambiguous(site, raw_path, policy) ||
      is_source_path_ambiguous(stream, site) ||
      (has_path_prefix(stream.path, prefix) && !can_strip_prefix(raw_path, prefix, stream.arena))) {
    return ": the path is ambiguous; send it in its normalised form";
  }
  return {};
}

std::optional<codec::ClientRequest> build_forwarded_request(http::Stream& stream,
                                                            const routing::Policy& policy,
                                                            const files::PhpScript* script,
                                                            const RequestOrigin& origin) {
  thread_local std::vector<Header> headers;
  http::split_header_lines(stream.request.header_lines, headers);
  const http::HopByHopFilter hop_by_hop(headers);
  if (!hop_by_hop.is_valid()) return std::nullopt;

  auto [authority, target] = get_forwarded_form(stream);
  const bool is_http = policy.upstream.protocol == routing::UpstreamProtocol::http;
  std::string_view stripped_prefix;
  if (is_http && has_path_prefix(stream.path, policy.upstream.strip_prefix)) {
    stripped_prefix = policy.upstream.strip_prefix;
    target.remove_prefix(get_raw_prefix_size(target, stripped_prefix));
    if (!target.starts_with('/')) target = http::concatenate({"/", target}, stream.arena);
  }

  thread_local fmt::memory_buffer lines;
  lines.clear();
  RequestHeaderWriter writer(policy, origin, lines);
  if (is_http || !authority.empty())
    writer.add_header("Host",
                      authority.empty() ? policy.upstream.urls.front().authority : authority);
  for (const Header& header : headers) {
    if (!hop_by_hop.matches(header)) writer.add_client_header(header);
  }
  writer.add_own_headers(stream, authority, stripped_prefix);

  codec::ClientRequest request{stream.request.method_name, target, {lines.data(), lines.size()}};
  request.wants_websocket = is_http && stream.request.wants_websocket;
  if (!is_http) add_cgi_variables(request, stream, policy, script, authority, origin);
  return request;
}

}  // namespace prws::handlers
