// The attempts, waits and failures of an Exchange.

#include "prws/handlers/exchange.hpp"

#include "prws/handlers/proxy_handler.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::handlers {
namespace {

using telemetry::UpstreamError;
using upstream::Failure;

// A request that cannot be repeated must not meet the server's close of an idle connection. The
// shortest common keep-alive timeout is 2 s.
constexpr Duration max_idle_time_without_retry = 500ms;

constexpr Duration backlog_retry_delay = 10ms;

http::Status get_error_status(UpstreamError error) {
  if (error >= UpstreamError::queue_full) return http::Status::unavailable;
  return error >= UpstreamError::connect_timeout ? http::Status::gateway_timeout
                                                 : http::Status::bad_gateway;
}

}  // namespace

Exchange::Exchange(http::Stream& stream, ForwardingRoute route, ExchangeObserver* observer)
    : stream_(stream),
      policy_(std::move(route.policy)),
      script_(std::move(route.script)),
      observer_(observer),
      is_protected_(route.is_protected) {
  if (stream.request_body) request_body_ = std::make_unique<Spool>();
}

Exchange::~Exchange() {
  const bool lacks_body = has_response_head() && stream_.response_body.is_in_memory();
  if (phase_ != Phase::finished && phase_ != Phase::buffering && !stream_.is_tunnel && !lacks_body)
    telemetry::count(telemetry::Counter::upstream_cancellations);
}

bool Exchange::is_runnable() {
  if (stream_.state == http::Stream::State::finished && !stream_.is_tunnel) return false;
  if (is_fastcgi() && response_body_.needs_advance()) return true;
  if (phase_ == Phase::finished) return false;
  if (is_expired_ || is_poller_full_ || has_request_work()) return true;
  if (phase_ == Phase::acquiring) return lease_.has_permit() && !lease_.is_attempt_open();
  return phase_ != Phase::buffering && lease_.get_connection()->has_events(get_socket_interest());
}

os::Events Exchange::get_socket_interest() const {
  const upstream::Connection& connection = *lease_.get_connection();
  if (phase_ == Phase::connecting) return connection.get_connect_interest();
  const bool has_output =
      request_state_ != RequestState::closed && connection.has_unsent_bytes(output_);
  return (has_output ? os::writable : 0) | (can_receive() ? os::readable : 0);
}

void Exchange::advance(const ExchangeContext& context) {
  if (last_progress_time_ == Instant()) {
    last_progress_time_ = context.now;
    telemetry::count(telemetry::Counter::upstream_requests);
  }
  if (is_fastcgi())
    response_body_.advance(context.spool_store, context.spool_directory, context.origin.socket);
  if (phase_ == Phase::finished || !check_request_body(context.now)) return;
  if (is_poller_full_)
    return fail({UpstreamError::no_resources, "the poller refused the socket"}, context.now);

  if (is_expired_ && (phase_ == Phase::buffering || phase_ == Phase::transferring))
    handle_timeout(context);
  if (phase_ == Phase::buffering) buffer_request(context);
  if (phase_ == Phase::acquiring || phase_ == Phase::connecting) connect(context);
  if (phase_ != Phase::transferring) return;

  if (request_body_ && is_fastcgi())
    request_body_->advance(context.spool_store, context.spool_directory, context.origin.socket);
  if (request_state_ == RequestState::open && !lease_.get_connection()->has_unsent_bytes(output_))
    encode_request_body();
  if (request_state_ == RequestState::encoded &&
      !lease_.get_connection()->has_unsent_bytes(output_))
    end_request(context.now);
}

// `previous` is reported if no other server can be tried.
void Exchange::connect(const ExchangeContext& context, std::optional<Failure> previous) {
  bool is_overdue = is_expired_;
  is_expired_ = false;
  while (std::optional<Failure> failure =
             continue_attempt(context, std::exchange(is_overdue, false))) {
    if (!lease_.is_attempt_open()) return fail(previous ? *previous : *failure, context.now);
    if (!lease_.fail_attempt(*failure, context.now) ||
        failure->error == UpstreamError::queue_timeout)
      return fail(*failure, context.now);
    previous = std::move(failure);
    phase_ = Phase::acquiring;
  }
}

std::optional<Failure> Exchange::continue_attempt(const ExchangeContext& context, bool is_overdue) {
  if (phase_ == Phase::acquiring) {
    const bool is_repeatable =
        stream_.request.is_idempotent_method() && request_state_ == RequestState::encoded;
    auto result = lease_.acquire_connection(
        context.disabled_servers,
        is_repeatable ? upstream::Server::max_idle_time : max_idle_time_without_retry, context.now);
    if (auto* failure = std::get_if<Failure>(&result)) return std::move(*failure);
    last_progress_time_ = context.now;
    if (std::get<upstream::Lease::Status>(result) != upstream::Lease::Status::connection) {
      if (context.now < start_time_ + policy_->upstream.timeout) return std::nullopt;
      return Failure{UpstreamError::queue_timeout, lease_.has_permit()
                                                       ? "the socket's backlog is full"
                                                       : "upstream.max_requests is reached"};
    }
    phase_ = Phase::connecting;
    is_overdue = false;
  }

  upstream::Connection& connection = *lease_.get_connection();
  if (connection.is_established()) {
    connection.watch_socket(lease_.get_client(), os::readable);
  } else if (std::optional<Failure> failure = connection.advance_connect()) {
    return failure;
  }
  if (connection.is_established()) {
    phase_ = Phase::transferring;
  } else if (is_overdue) {
    return Failure{UpstreamError::connect_timeout,
                   fmt::format("upstream.connect_timeout is {:g}s",
                               to_seconds(policy_->upstream.connect_timeout))};
  }
  return std::nullopt;
}

void Exchange::handle_timeout(const ExchangeContext& context) {
  is_expired_ = false;
  if (is_waiting_for_request_body()) {
    stream_.request.keep_alive = false;
    return abort(http::Status::request_timeout, telemetry::CloseReason::head_timeout, context.now);
  }
  if (has_request_work()) return;
  if (phase_ == Phase::buffering)
    return fail({UpstreamError::spool_failed, "a write to spool.directory timed out"}, context.now);

  // The event may not have been delivered, as after SIGSTOP.
  lease_.get_connection()->poll_socket();
  if (lease_.get_connection()->has_events(get_socket_interest())) return;
  if (stream_.is_client_closing) {
    telemetry::count(telemetry::Counter::upstream_cancellations);
    return abort({}, telemetry::CloseReason::client_closed, context.now);
  }
  if (is_long_lived_) return abort({}, telemetry::CloseReason::idle_timeout, context.now);
  handle_transfer_failure(
      {UpstreamError::response_timeout,
       fmt::format("upstream.timeout is {:g}s", to_seconds(policy_->upstream.timeout))},
      context);
}

// A request is repeated only if that cannot apply it twice, or if it is idempotent.
void Exchange::handle_transfer_failure(Failure failure, const ExchangeContext& context) {
  const bool may_retry = lease_.fail_attempt(failure, context.now) &&
                         failure.error == UpstreamError::connection_closed && has_whole_output_ &&
                         (!has_sent_bytes_ || stream_.request.is_idempotent_method());
  if (!may_retry) return fail(failure, context.now);
  output_.sent_size = 0;
  has_sent_bytes_ = false;
  request_state_ = is_request_encoded_ ? RequestState::encoded : RequestState::open;
  phase_ = Phase::acquiring;
  connect(context, std::move(failure));
}

void Exchange::fail(const Failure& failure, Instant now) {
  error_ = failure.error;
  telemetry::count(failure.error);
  const http::Status status = get_error_status(failure.error);
  const std::string_view target = stream_.request.target;
  static telemetry::LogRateLimiter log_limiter;
  telemetry::log_rate_limited(
      log_limiter, "{} for {} {}: upstream {}: {}: {}",
      has_response_head() ? "incomplete response" : std::to_string(http::to_code(status)),
      stream_.request.method_name, target.substr(0, target.find('?')),
      lease_.get_server() != nullptr ? lease_.get_server()->name
                                     : policy_->upstream.urls.front().text,
      telemetry::get_name(failure.error), failure.detail);
  abort(status, telemetry::CloseReason::upstream_failed, now);
}

// The client gets `status` if the response has not started, and otherwise a truncated response.
void Exchange::abort(http::Status status, telemetry::CloseReason reason, Instant now) {
  finish(now);
  if (has_response_head()) {
    truncation_reason_ = reason;
  } else if (observer_ == nullptr || !observer_->handle_failure(status)) {
    reject_forwarded_stream(stream_, policy_, status);
  }
}

void Exchange::finish(Instant now) {
  phase_ = Phase::finished;
  request_state_ = RequestState::closed;
  if (start_time_ != Instant()) duration_ = now - start_time_;
  lease_.release();
  request_body_.reset();
  stream_.discard_request_body();
}

void Exchange::prepare_to_wait() {
  if (upstream::Connection* connection = lease_.get_connection())
    is_poller_full_ = !connection->watch_socket(lease_.get_client(), get_socket_interest());
  response_body_.release_buffer();
  if (has_response_head() && output_.sent_size == output_.bytes.size()) {
    std::string().swap(output_.bytes);
    output_.sent_size = 0;
  }
  if (!is_long_lived_) return;
  if (!is_compacted_ && stream_.state >= http::Stream::State::sending) {
    stream_.compact();
    is_compacted_ = true;
  }
  if (stream_.request_body) stream_.request_body->release_buffer();
}

std::optional<http::WaitState> Exchange::get_wait_state() const {
  const routing::UpstreamOptions& options = policy_->upstream;
  const auto wait_until = [](Instant deadline) {
    return http::WaitState{http::WaitReason::upstream, deadline};
  };
  if (phase_ == Phase::finished) return std::nullopt;
  if (is_waiting_for_request_body()) {
    if (last_progress_time_ == Instant()) return std::nullopt;
    return http::WaitState{http::WaitReason::upload, last_progress_time_};
  }
  if (phase_ == Phase::acquiring) {
    return wait_until(lease_.is_attempt_open() ? last_progress_time_ + backlog_retry_delay
                                               : start_time_ + options.timeout);
  }
  if (phase_ == Phase::connecting) return wait_until(last_progress_time_ + options.connect_timeout);
  if (last_progress_time_ == Instant() || (!response_body_.is_empty() && !stream_.is_tunnel))
    return std::nullopt;
  const Duration timeout = is_long_lived_ ? options.tunnel_timeout : options.timeout;
  return wait_until(last_progress_time_ + (stream_.is_client_closing
                                               ? std::min(timeout, http::half_closed_timeout)
                                               : timeout));
}

telemetry::UpstreamSummary Exchange::get_summary(Instant now) const {
  const bool is_running = phase_ != Phase::finished && start_time_ != Instant();
  return {lease_.get_server() != nullptr ? lease_.get_server()->name : std::string_view(),
          upstream_status_, std::max(is_running ? now - start_time_ : duration_, Duration()),
          error_ ? telemetry::get_name(*error_) : std::string_view()};
}

std::size_t Exchange::get_memory_usage() const {
  const upstream::Connection* connection = lease_.get_connection();
  return sizeof *this + output_.bytes.capacity() + response_body_.get_memory_usage() +
         (request_body_ ? request_body_->get_memory_usage() : 0) +
         (codec_ ? codec_->get_memory_usage() : 0) +
         (connection != nullptr ? connection->get_memory_usage() : 0);
}

}  // namespace prws::handlers
