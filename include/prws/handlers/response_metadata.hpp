#pragma once

#include "prws/cache/response_entry.hpp"
#include "prws/handlers/exchange.hpp"

// From an upstream's response head to what the response cache stores.
namespace prws::handlers {

// Authorization or Cookie.
bool is_credential_header(std::string_view name);

// Appends the conditions for revalidating `stored`, if it has a validator.
void append_validators(std::string& request_lines, const cache::ResponseMetadata& stored);

// A Cache-Control in `headers` takes the place of the heuristic lifetime for clients, so the cache
// must not assume one.
http::RequestTraits get_request_traits(const routing::Policy& policy, bool has_credentials);

struct FillRequest {
  const ForwardingRoute& route;
  std::string_view header_lines;
  bool is_secure = false;
  bool is_from_trusted_proxy = false;
};

std::shared_ptr<const cache::ResponseMetadata> create_response_metadata(
    const FillRequest& request, const codec::UpstreamHead& head,
    const http::ResponseTiming& timing);

// The headers of `stored`, updated by those of a 304. The views point into both arguments.
std::vector<http::Header> merge_revalidated_headers(const cache::ResponseMetadata& stored,
                                                    const codec::UpstreamHead& not_modified);

}  // namespace prws::handlers
