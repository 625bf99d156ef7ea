#include "prws/server/request_finalizer.hpp"

#include "prws/handlers/handler.hpp"
#include "prws/handlers/request_rules.hpp"
#include "prws/server/access_log.hpp"
#include "prws/telemetry/response_counts.hpp"

namespace prws::server {
namespace {

void count_status_class(http::Status status) {
  using enum telemetry::Counter;
  const unsigned status_class = http::to_code(status) / 100;
  if (status_class == 2) [[likely]]
    return telemetry::count(replies_2xx);
  if (status_class == 3) telemetry::count(replies_3xx);
  if (status_class == 4) telemetry::count(replies_4xx);
  if (status_class == 5) telemetry::count(replies_5xx);
  if (status == http::Status::too_many_requests) telemetry::count(requests_limited);
}

}  // namespace

void RequestFinalizer::finalize_streams(http::StreamList& streams, http::StreamPool& pool) {
  streams.clear_and_dispose([&](http::Stream* stream) {
    if (stream->response_date != 0) {
      record_response(*stream);
    } else if (stream->depends_on_upstream() && !stream->has_no_client) {
      // nginx's code for a client that left before the response, which log analysers know.
      stream->response.status = static_cast<http::Status>(499);
      stream->response_date = os::get_calendar_time();
      log_request(*stream);
    }
    if (stream->handler != nullptr) stream->handler->finish_stream(*stream, releases_);
    pool.release_stream(*stream);
  });
}

void RequestFinalizer::record_response(const http::Stream& stream) {
  const http::Status status = stream.response.status;
  const Duration duration = std::max(now_ - stream.start_time, Duration());
  telemetry::count(telemetry::Counter::requests);
  count_status_class(status);
  if (!telemetry::try_count_response(stream.site_id, http::to_code(status))) [[unlikely]] {
    telemetry::count_response(stream.site_id, http::to_code(status),
                              settings_.sites->get_sites().size());
  }
  telemetry::record_latency(duration);
  log_request(stream);
}

void RequestFinalizer::log_request(const http::Stream& stream) {
  const routing::Policy* policy = handlers::get_request_policy(stream);
  const bool has_own_log = policy != nullptr && policy->request.access_log;
  if ((has_own_log ? *policy->request.access_log : settings_.access_log).empty()) return;
  const std::string_view line = format_access_line(
      stream, now_,
      policy != nullptr ? policy->request.access_format.value_or(settings_.access_format)
                        : settings_.access_format);
  has_own_log ? access_log_.append_to(policy->access_log_id, line) : access_log_.append(line);
}

}  // namespace prws::server
