#include "prws/routing/policy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "prws/routing/cache_control.hpp"
#include "prws/util/hash.hpp"
#include "prws/util/text.hpp"

namespace prws::routing {
namespace {

// Removes a header that has at most one value, and returns that value.
std::string take_header(HeaderMap& headers, const std::string& name) {
  const auto node = headers.extract(name);
  return node && !node.mapped().empty() ? node.mapped().front() : "";
}

void set_default_header(HeaderMap& headers, const std::string& name, const std::string& value) {
  headers.try_emplace(name, std::vector{value});
}

std::uint64_t compute_response_cache_id(const Policy& policy) {
  const UpstreamOptions& upstream = policy.upstream;
  std::string key = fmt::format(
      "{} {:?} {:?} {} {} {} {} {:?} {} {}", static_cast<int>(upstream.protocol),
      upstream.server_name, upstream.strip_prefix, policy.upstream_headers, policy.fastcgi_params,
      policy.headers, policy.cors, policy.hsts, policy.compress, policy.immutable);
  for (const UpstreamUrl& url : upstream.urls) key.append("\n").append(url.text);
  return util::hash_text(key);
}

}  // namespace

std::string format_header_lines(const HeaderMap& headers) {
  std::string lines;
  for (const auto& [name, values] : headers) {
    for (const std::string& value : values) {
      if (!value.empty()) lines += fmt::format("{}: {}\r\n", name, value);
    }
  }
  return lines;
}

bool AccessRule::allows_client(const net::IpAddress& client) const {
  const bool accepts_password = satisfy == Satisfy::any && !password_file.empty();
  return !net::is_in_networks(client, deny) &&
         (allow.empty() || accepts_password || net::is_in_networks(client, allow));
}

bool AccessRule::requires_password(const net::IpAddress& client) const {
  return !password_file.empty() && !(satisfy == Satisfy::any && net::is_in_networks(client, allow));
}

Policy::Policy(PathOptions options)
    : PathOptions(std::move(options)),
      challenge(fmt::format("WWW-Authenticate: Basic realm=\"{}\", charset=\"UTF-8\"\r\n",
                            access_rule.realm)),
      password_file_id(util::hash_text(access_rule.password_file)),
      allows_any_origin_(std::ranges::count(cors, "*") > 0) {
  if (!upstream.health_path.empty()) upstream.health_headers = upstream_headers;
  upstream_group_id = upstream.compute_id();
  if (request.access_log) access_log_id = util::hash_text(*request.access_log);
  if (upstream.cache) response_cache_id = compute_response_cache_id(*this);

  // These two describe the representation, so the file loader applies them.
  content_type = take_header(headers, "Content-Type");
  content_encoding = util::to_lowercase(take_header(headers, "Content-Encoding"));
  if (content_encoding == "identity") content_encoding.clear();

  for (const auto status_class : {representation, redirect_or_empty, not_found, other_error}) {
    header_blocks_[0][status_class] = build_header_block(status_class, !access_rule.is_open());
    header_blocks_[1][status_class] = build_header_block(status_class, true);
  }

  error_pages.try_emplace("404", "/404.html");
  for (const auto& [code, path] : error_pages) {
    error_pages_by_code_.emplace_back(std::stoul(code), path);
  }
}

std::string Policy::build_header_block(StatusClass status_class, bool is_protected) const {
  HeaderMap block = headers;
  // HTTP/2 clients reject a response that has one of these.
  block.erase("Proxy-Connection");
  block.erase("Te");
  set_default_header(block, "Server", "prws");
  set_default_header(block, "X-Content-Type-Options", "nosniff");
  if (allows_any_origin_) set_default_header(block, "Access-Control-Allow-Origin", "*");
  if (!cors.empty()) {
    set_default_header(block, "Access-Control-Expose-Headers",
                       "Accept-Ranges, Content-Encoding, Content-Range, ETag");
    if (!allows_any_origin_) block["Vary"].emplace_back("Origin");
  }

  if (status_class == not_found || status_class == other_error) {
    replace_cache_headers(block, status_class == not_found ? "no-cache" : "no-store");
  } else if (status_class == representation && immutable) {
    block["Cache-Control"] = {std::string(immutable_directives)};
  } else if (block["Expires"].empty() || block["Expires"].front().empty()) {
    set_default_header(block, "Cache-Control", "no-cache");  // which would override Expires
  }
  if (is_protected) make_private(block);
  return format_header_lines(block);
}

std::string_view Policy::find_error_page(http::Status status) const {
  for (const auto& [code, path] : error_pages_by_code_) {
    if (code == http::to_code(status)) return path;
  }
  return {};
}

std::string_view Policy::match_origin(std::string_view origin) const {
  if (allows_any_origin_) return "*";
  const auto found = std::ranges::find(cors, origin);
  return found != cors.end() ? *found : std::string_view();
}

}  // namespace prws::routing
