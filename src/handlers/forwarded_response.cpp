#include "prws/handlers/forwarded_response.hpp"

#include <fmt/format.h>

#include "prws/http/cache_directives.hpp"
#include "prws/http/codings.hpp"
#include "prws/http/media_types.hpp"
#include "prws/routing/cache_control.hpp"

namespace prws::handlers {
namespace {

using http::Header;
using http::HeaderId;
using http::HeaderKind;

// What the upstream's headers say about the response.
struct ResponseSummary {
  explicit ResponseSummary(std::span<const Header> headers) {
    http::CacheDirectives directives;
    for (const Header& header : headers) {
      if (header.kind == HeaderKind::content_type) {
        content_type = header.value;
      } else if (header.kind == HeaderKind::content_encoding_or_range) {
        forbids_compression = true;
      } else if (header.kind == HeaderKind::set_cookie) {
        // The compressed size of a personal response can reveal a secret in it (BREACH).
        forbids_compression = controls_caching = true;
      } else if (header.kind == HeaderKind::cache_control) {
        controls_caching = true;
        directives.add_directives(header.value);
      } else if (header.kind == HeaderKind::expires) {
        controls_caching = true;
      } else if (header.kind == HeaderKind::vary) {
        varies_by_coding |= http::has_token(header.value, "accept-encoding");
      }
    }
    forbids_compression |= directives.is_private || directives.no_store || directives.no_transform;
  }

  std::string_view content_type;
  bool forbids_compression = false;
  bool controls_caching = false;
  bool varies_by_coding = false;
};

class ResponseHeaderWriter {
 public:
  ResponseHeaderWriter(const routing::Policy& policy, bool is_secure, fmt::memory_buffer& lines)
      : policy_(policy), adds_hsts_(is_secure && !policy.hsts.empty()), lines_(lines) {}

  void add_upstream_header(const Header& header, bool is_compressed) {
    if (is_replaced(header) || (is_compressed && header.kind == HeaderKind::accept_ranges)) return;
    has_date |= header.kind == HeaderKind::date;
    const bool needs_weak_etag =
        is_compressed && header.kind == HeaderKind::etag && !header.value.starts_with("W/");
    needs_weak_etag ? http::append_header(lines_, header.name, fmt::format("W/{}", header.value))
                    : http::append_header(lines_, header.name, header.value);
  }

  // A setting for the site's files must not make an application's private response cacheable.
  void add_configured_headers(http::Status status, bool may_control_caching) {
    const bool is_immutable =
        policy_.immutable && may_control_caching && status < http::Status::multiple_choices;
    if (is_immutable)
      http::append_header(lines_, "Cache-Control", routing::Policy::immutable_directives);
    for (const auto& [name, values] : policy_.headers) {
      if (is_cache_header(name) ? !may_control_caching || is_immutable
                                : http::HopByHopFilter({}).matches({name, ""}))
        continue;
      for (const std::string& value : values) {
        if (!value.empty()) http::append_header(lines_, name, value);
      }
    }
    if (adds_hsts_) http::append_header(lines_, "Strict-Transport-Security", policy_.hsts);
    if (!policy_.cors.empty() && !policy_.allows_any_origin())
      http::append_header(lines_, "Vary", "Origin");
  }

  bool has_date = false;

 private:
  static bool is_cache_header(std::string_view name) {
    return name.ends_with("Cache-Control") || name == "Expires" || name == "Surrogate-Control";
  }

  // An empty configured value removes any header.
  bool is_replaced(const Header& header) const {
    for (const auto& [name, values] : policy_.headers) {
      if (!header.has_name(name)) continue;
      const bool is_additive = name == "Set-Cookie" || name == "Link" || name == "Vary";
      return values.empty() || values.front().empty() || !(is_additive || is_cache_header(name));
    }
    return (adds_hsts_ && header.has_name("strict-transport-security")) ||
           (!policy_.cors.empty() && header.has_name("access-control-allow-origin"));
  }

  const routing::Policy& policy_;
  const bool adds_hsts_;
  fmt::memory_buffer& lines_;
};

std::string make_lines_private(std::string_view lines) {
  routing::HeaderMap headers;
  http::for_each_header(lines, [&](std::string_view name, std::string_view value) {
    headers[http::normalize_header_name(std::string(name))].emplace_back(value);
  });
  routing::make_private(headers);
  return routing::format_header_lines(headers);
}

}  // namespace

// Without chunks, an HTTP/1.0 client could not detect a truncated body.
bool accepts_streamed_gzip(const http::RequestHead& request) {
  if (!request.has(HeaderId::accept_encoding) || request.version == http::Version::http_1_0 ||
      request.method == http::Method::head)
    return false;
  const http::CodingPreference codings =
      http::parse_accept_encoding(request[HeaderId::accept_encoding]);
  return std::ranges::find(codings, http::Coding::gzip) <
         std::ranges::find(codings, http::Coding::identity);
}

ForwardedTraits format_forwarded_headers(const codec::UpstreamHead& head,
                                         const routing::Policy& policy, const Recipient& recipient,
                                         fmt::memory_buffer& lines) {
  const ResponseSummary summary(head.headers);
  ForwardedTraits traits;
  traits.is_event_stream = http::is_event_stream_type(summary.content_type);
  traits.is_compressible = policy.compress && http::allows_body(head.status) &&
                           head.status != http::Status::partial_content &&
                           !recipient.is_protected && !summary.forbids_compression &&
                           !traits.is_event_stream &&
                           head.content_length.value_or(UINT64_MAX) >= http::min_compressed_size &&
                           http::is_compressible(summary.content_type);
  traits.must_compress = traits.is_compressible && recipient.request != nullptr &&
                         accepts_streamed_gzip(*recipient.request);

  ResponseHeaderWriter writer(policy, recipient.is_secure, lines);
  const http::HopByHopFilter hop_by_hop(head.headers);
  for (const Header& header : head.headers) {
    if (!hop_by_hop.matches(header)) writer.add_upstream_header(header, traits.must_compress);
  }
  traits.has_date = writer.has_date;
  writer.add_configured_headers(head.status,
                                !summary.controls_caching && !http::is_error(head.status));
  if (traits.is_compressible && !summary.varies_by_coding)
    http::append_header(lines, "Vary", "Accept-Encoding");
  if (traits.must_compress) http::append_header(lines, "Content-Encoding", "gzip");
  if (head.status == http::Status::switching_protocols)
    http::append_header(lines, "Upgrade", "websocket");
  if (recipient.is_protected) {
    const std::string private_lines = make_lines_private({lines.data(), lines.size()});
    lines.clear();
    lines.append(private_lines);
  }
  return traits;
}

ForwardedTraits set_forwarded_response(http::Stream& stream, const codec::UpstreamHead& head,
                                       const routing::Policy& policy, bool is_protected) {
  fmt::memory_buffer lines;
  const ForwardedTraits traits = format_forwarded_headers(
      head, policy, {stream.is_secure, is_protected, &stream.request}, lines);
  stream.response.status = head.status;
  stream.response.has_date = traits.has_date;
  if (http::allows_body(head.status) && !traits.must_compress)
    stream.response.content_length = head.content_length;
  stream.response.add_headers(http::concatenate({{lines.data(), lines.size()}}, stream.arena));
  add_allowed_origin(stream, policy);
  return traits;
}

void add_allowed_origin(http::Stream& stream, const routing::Policy& policy) {
  if (policy.cors.empty()) return;
  const std::string_view origin = policy.match_origin(stream.request[HeaderId::origin]);
  if (origin.empty()) return;
  stream.response.add_headers(
      http::concatenate({"Access-Control-Allow-Origin: ", origin, "\r\n"}, stream.arena));
}

void add_early_hints(http::Stream& stream, const codec::UpstreamHead& head) {
  std::string lines(stream.early_hints);
  for (const Header& header : head.headers) {
    if (header.has_name("link")) http::append_header(lines, header.name, header.value);
  }
  if (lines.size() > stream.early_hints.size())
    stream.early_hints = http::concatenate({lines}, stream.arena);
}

}  // namespace prws::handlers
