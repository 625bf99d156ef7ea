#include "prws/handlers/response_metadata.hpp"

#include <set>

#include "prws/handlers/forwarded_response.hpp"
#include "prws/http/date.hpp"

namespace prws::handlers {
namespace {

using http::Header;
using http::HeaderKind;

bool is_validator(const Header& header) {
  return header.kind == HeaderKind::etag || header.has_name("last-modified");
}

// These describe the stored bytes, which a 304 does not change.
bool describes_stored_body(const Header& header) {
  return header.kind == HeaderKind::etag || header.kind == HeaderKind::content_encoding_or_range ||
         header.has_name("content-md5");
}

// Applications take their URLs, or even the user, from these, and do not list them in Vary.
bool may_select_response(const Header& header) {
  return header.kind == HeaderKind::forwarding && !header.has_name("x-forwarded-for") &&
         !header.has_name("x-forwarded-proto") && !header.has_name("x-real-ip");
}

// A fill asks for no content coding where prws compresses, so that is no reason for a variant.
std::string list_selecting_headers(std::string_view vary, const FillRequest& request,
                                   std::span<const Header> request_headers) {
  std::set<std::string> names;
  while (!vary.empty()) names.emplace(util::take_until(vary, ','));
  if (request.route.policy->compress) names.erase("accept-encoding");
  // Even if they are absent, as in a load balancer's health check.
  if (request.is_from_trusted_proxy) names.insert({"x-forwarded-host", "x-forwarded-prefix"});
  for (const Header& header : request_headers) {
    if (may_select_response(header)) names.insert(util::to_lowercase(header.name));
  }
  std::string list;
  for (const std::string& name : names) list.append(name).push_back(',');
  return list;
}

// The headers that differ between content codings go to `metadata.content`.
void add_client_header(cache::ResponseMetadata& metadata, const Header& header) {
  files::Representation::Metadata& content = metadata.content;
  if (header.kind == HeaderKind::etag) {
    content.upstream_etag = header.value;
  } else if (header.kind == HeaderKind::content_type) {
    content.content_type = header.value;
  } else if (header.has_name("content-encoding")) {
    content.stored_encoding.append(content.stored_encoding.empty() ? "" : ", ")
        .append(header.value);
  } else if (!header.has_name("age")) {
    http::append_header(metadata.header_lines, header.name, header.value);
    if (header.has_name("last-modified")) content.modified = http::parse_date(header.value);
  }
}

}  // namespace

bool is_credential_header(std::string_view name) {
  return util::equals_ignore_case(name, "cookie") ||
         util::equals_ignore_case(name, "authorization");
}

void append_validators(std::string& request_lines, const cache::ResponseMetadata& stored) {
  http::for_each_header(stored.upstream_lines, [&](std::string_view name, std::string_view value) {
    if (const Header header{name, value}; is_validator(header)) {
      http::append_header(request_lines,
                          header.kind == HeaderKind::etag ? "If-None-Match" : "If-Modified-Since",
                          value);
    }
  });
}

http::RequestTraits get_request_traits(const routing::Policy& policy, bool has_credentials) {
  return {has_credentials, !policy.headers.contains("Cache-Control")};
}

std::shared_ptr<const cache::ResponseMetadata> create_response_metadata(
    const FillRequest& request, const codec::UpstreamHead& head,
    const http::ResponseTiming& timing) {
  const routing::Policy& policy = *request.route.policy;
  thread_local std::vector<Header> request_headers;
  http::split_header_lines(request.header_lines, request_headers);
  const bool has_credentials =
      std::ranges::any_of(request_headers, is_credential_header, &Header::name);
  auto metadata = std::make_shared<cache::ResponseMetadata>();
  static_cast<http::Cacheability&>(*metadata) = http::evaluate_cacheability(
      head.status, head.headers, get_request_traits(policy, has_credentials), timing);
  metadata->status = head.status;
  metadata->vary = list_selecting_headers(metadata->vary, request, request_headers);
  if (metadata->is_storable())
    http::append_variant(metadata->variant, metadata->vary, request.header_lines);

  fmt::memory_buffer lines;
  const ForwardedTraits traits = format_forwarded_headers(
      head, policy, {request.is_secure, request.route.is_protected}, lines);
  if (!traits.has_date) lines.append(http::get_date_header(timing.calendar_time));
  metadata->is_compressible = traits.is_compressible;
  metadata->content.upstream_etag.emplace();
  metadata->header_lines.reserve(lines.size());
  http::for_each_header({lines.data(), lines.size()},
                        [&](std::string_view name, std::string_view value) {
                          add_client_header(*metadata, {name, value});
                        });

  if (head.status != http::Status::ok || std::ranges::none_of(head.headers, is_validator))
    return metadata;
  const http::HopByHopFilter hop_by_hop(head.headers);
  for (const Header& header : head.headers) {
    if (!hop_by_hop.matches(header) && header.kind != HeaderKind::date && !header.has_name("age"))
      http::append_header(metadata->upstream_lines, header.name, header.value);
  }
  return metadata;
}

std::vector<Header> merge_revalidated_headers(const cache::ResponseMetadata& stored,
                                              const codec::UpstreamHead& not_modified) {
  const http::HopByHopFilter hop_by_hop(not_modified.headers);
  const auto is_update = [&](const Header& header) {
    return !hop_by_hop.matches(header) && !describes_stored_body(header);
  };
  std::set<std::string> updated_names;
  for (const Header& header : not_modified.headers) {
    if (is_update(header) && header.kind != HeaderKind::vary)
      updated_names.insert(util::to_lowercase(header.name));
  }
  std::vector<Header> headers;
  http::split_header_lines(stored.upstream_lines, headers);
  // The stored body still depends on the headers of its own Vary, whatever the 304 lists.
  std::erase_if(headers, [&](const Header& header) {
    if (header.kind == HeaderKind::vary) {
      return std::ranges::any_of(not_modified.headers, [&](const Header& update) {
        return update.kind == HeaderKind::vary && update.value == header.value && is_update(update);
      });
    }
    return updated_names.contains(util::to_lowercase(header.name));
  });
  std::ranges::copy_if(not_modified.headers, std::back_inserter(headers), is_update);
  return headers;
}

}  // namespace prws::handlers
