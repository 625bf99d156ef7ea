// The response to a CachedRequest, and what the cache learns from one that is forwarded directly.

#include <fmt/format.h>

#include "prws/cache/response_url.hpp"
#include "prws/handlers/cached_request.hpp"
#include "prws/handlers/forwarded_response.hpp"
#include "prws/handlers/local_response.hpp"
#include "prws/handlers/representation_response.hpp"
#include "prws/handlers/response_metadata.hpp"
#include "prws/util/number.hpp"

namespace prws::handlers {
namespace {

// The size of the whole body, if the head of a response to HEAD, a range or a GET gives it.
std::optional<std::uint64_t> get_total_size(const codec::UpstreamHead& head) {
  if (head.status != http::Status::partial_content) return head.content_length;
  for (const http::Header& header : head.headers) {
    if (header.has_name("content-range"))
      return util::parse_number<std::uint64_t>(header.value.substr(header.value.rfind('/') + 1));
  }
  return std::nullopt;
}

}  // namespace

void CachedRequest::build_response(std::time_t date) {
  http::ResponseHead& response = stream_.response;
  const cache::ResponseMetadata& metadata = *state_.metadata;
  const files::Representation* representation = state_.representation;
  response.status = metadata.status;
  if (representation == nullptr) {
    start_streamed_response();
  } else if (!response.allows_body()) {
    response.add_headers(representation->get_entity_headers());
  } else if (metadata.status != http::Status::ok || !stream_.request.has_condition_or_range()) {
    representation->prefetch_response();
    set_whole_representation(stream_, *representation);
  } else {
    response.status = set_conditional_response(stream_, *representation, date);
  }

  if (response.status != metadata.status && http::is_error(response.status)) {
    response.add_headers(headers_without_policy);
    set_status_body(stream_);
  } else {
    response.add_headers(metadata.header_lines);
    response.has_date = true;
  }
  add_allowed_origin(stream_, *route_.policy);
  add_cache_headers();
}

void CachedRequest::start_streamed_response() {
  http::ResponseHead& response = stream_.response;
  const cache::ResponseMetadata& metadata = *state_.metadata;
  const bool must_compress = metadata.is_compressible && accepts_streamed_gzip(stream_.request);
  const files::Representation representation(
      nullptr, must_compress ? http::Coding::gzip : http::Coding::identity, metadata.content);
  if (response.status == http::Status::ok)
    response.status = http::check_preconditions(stream_.request, representation.validators);
  response.add_headers(http::concatenate(
      {response.status == metadata.status ? representation.get_entity_headers()
                                          : representation.get_not_modified_headers()},
      stream_.arena));
  if (!response.allows_body()) return;
  if (must_compress) {
    reader_->enable_gzip();
  } else {
    response.content_length = reader_->get_progress().body_size;
  }
  stream_.response_body.set_borrowed_producer(*reader_);
}

// Age tells the client that the response was not generated for its request.
void CachedRequest::add_cache_headers() {
  const bool has_age =
      state_.result != Result::bypass && (state_.result != Result::miss || state_.age > 0s);
  const fmt::format_int seconds(state_.age / 1s);
  const bool is_hit = state_.forward_reason.empty();
  stream_.response.add_headers(
      http::concatenate({has_age ? "Age: " : "",
                         {seconds.data(), has_age ? seconds.size() : 0},
                         has_age ? "\r\n" : "",
                         is_hit ? "Cache-Status: prws; hit" : "Cache-Status: prws; fwd=",
                         state_.forward_reason,
                         state_.result == Result::collapsed ? "; collapsed\r\n" : "\r\n"},
                        stream_.arena));
}

void CachedRequest::observe_head(const codec::UpstreamHead& head, Instant request_time,
                                 Instant now) {
  add_cache_headers();
  if (!stream_.request.is_safe_method() && !http::is_error(head.status))
    invalidate_changed_urls(head);
  if (state_.pin.entry == nullptr) return;
  const http::Status status =
      head.status == http::Status::partial_content ? http::Status::ok : head.status;
  if (get_total_size(head).value_or(0) <= state_.max_body_size &&
      http::evaluate_cacheability(status, head.headers,
                                  get_request_traits(*route_.policy, state_.has_credentials),
                                  {request_time, now, os::get_calendar_time()})
          .is_storable())
    state_.storable_size = 0;
}

void CachedRequest::observe_body(std::size_t size) {
  if (state_.storable_size) *state_.storable_size += size;
}

void CachedRequest::observe_completion() {
  if (state_.storable_size && *state_.storable_size <= state_.max_body_size)
    get_entry().is_known_storable = true;
}

// RFC 9111 4.4. One origin must not invalidate the URLs of another.
void CachedRequest::invalidate_changed_urls(const codec::UpstreamHead& head) const {
  const std::string_view origin = cache::get_url_origin(url_);
  state_.cache->post_invalidation(url_);
  for (const http::Header& header : head.headers) {
    if (!header.has_name("location") && !header.has_name("content-location")) continue;
    std::optional<std::string> url = cache::normalize_response_url(
        fmt::format("{}{}", header.value.starts_with('/') ? origin : "", header.value));
    if (url && cache::get_url_origin(*url) == origin)
      state_.cache->post_invalidation(std::move(*url));
  }
}

std::string_view CachedRequest::get_result_name() const {
  constexpr auto names = std::to_array<std::string_view>(
      {"hit", "miss", "stale", "revalidated", "collapsed", "bypass"});
  return state_.result ? names[static_cast<std::size_t>(*state_.result)] : "";
}

std::optional<telemetry::UpstreamSummary> CachedRequest::get_fill_summary() const {
  if (!reader_) return std::nullopt;
  return reader_->get_fill()->get_progress().upstream;
}

const cache::ResponseEntry* CachedRequest::find_entry(cache::ResponseCache& cache) const {
  return cache.find_entry(state_.key, stream_.request.header_lines);
}

}  // namespace prws::handlers
