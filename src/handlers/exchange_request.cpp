// The direction of an Exchange from the client to the upstream.

#include "prws/handlers/exchange.hpp"
#include "prws/handlers/proxy_handler.hpp"

namespace prws::handlers {
namespace {

using BodyState = http::BodyBuffer::State;

// Eviction keeps connections.memory below this, unless forwarded requests fill it.
constexpr unsigned max_admission_memory_percent = 80;

}  // namespace

bool Exchange::has_request_work() const {
  const http::BodyBuffer* body = stream_.request_body.get();
  if (body == nullptr || request_state_ == RequestState::closed) return phase_ == Phase::buffering;
  if (body->get_state() == BodyState::failed) return true;
  const bool has_file_work = request_body_ && is_fastcgi() && request_body_->needs_advance();
  const bool has_input = !body->peek_bytes().empty() || !stream_.is_receiving_body();
  if (phase_ == Phase::buffering) {
    return last_progress_time_ == Instant() || has_file_work ||
           (has_input && request_body_->can_append());
  }
  if (phase_ != Phase::transferring) return false;
  if (has_file_work) return true;
  if (lease_.get_connection()->has_unsent_bytes(output_)) return false;
  if (!request_body_ || request_state_ == RequestState::encoded)
    return has_input || request_state_ == RequestState::encoded;
  return request_body_->is_empty() || !request_body_->peek_bytes().empty() ||
         request_body_->has_lost_data();
}

bool Exchange::is_waiting_for_request_body() const {
  if (!stream_.is_receiving_body() || !stream_.request_body->peek_bytes().empty()) return false;
  return phase_ == Phase::buffering ||
         (phase_ == Phase::transferring && request_state_ == RequestState::open && !request_body_ &&
          !has_response_head() && !lease_.get_connection()->has_unsent_bytes(output_));
}

// Returns false if it has ended the exchange.
bool Exchange::check_request_body(Instant now) {
  const http::BodyBuffer* body = stream_.request_body.get();
  if (body == nullptr || stream_.is_tunnel || request_state_ == RequestState::closed) return true;
  if (body->get_state() == BodyState::failed) {
    if (phase_ != Phase::buffering) telemetry::count(telemetry::Counter::upstream_cancellations);
    abort(http::Status::bad_request, telemetry::CloseReason::client_closed, now);
  } else if (!check_body_size(stream_, *policy_, body->get_received_size())) {
    abort(http::Status::content_too_large, telemetry::CloseReason::completed, now);
  } else if (request_body_ && request_body_->has_lost_data()) {
    fail({telemetry::UpstreamError::spool_failed, "cannot read the spooled request body"}, now);
  }
  return phase_ != Phase::finished;
}

// The upstream is contacted only once the body is complete or fills the buffer, so that a slow
// client does not occupy it.
void Exchange::buffer_request(const ExchangeContext& context) {
  if (context.memory_budget.is_above(max_admission_memory_percent) &&
      (!request_body_ || request_body_->is_empty())) {
    return fail({telemetry::UpstreamError::no_resources, "connections.memory is nearly full"},
                context.now);
  }
  http::BodyBuffer* body = stream_.request_body.get();
  if (body != nullptr) {
    if (const std::string_view bytes = body->peek_bytes();
        !bytes.empty() && request_body_->can_append()) {
      request_body_->append(bytes);
      body->consume_bytes(bytes.size());
      last_progress_time_ = context.now;
    }
    if (is_fastcgi())
      request_body_->advance(context.spool_store, context.spool_directory, context.origin.socket);
    if (const std::string_view error = request_body_->get_write_error(); !error.empty())
      return fail({telemetry::UpstreamError::spool_failed, std::string(error)}, context.now);
    const bool is_buffered = !stream_.is_receiving_body() && body->peek_bytes().empty();
    if (!is_buffered && (is_fastcgi() || request_body_->can_append())) return;
  }

  const RequestOrigin* origin = observer_ != nullptr ? observer_->get_client_origin() : nullptr;
  std::optional<codec::ClientRequest> request = build_forwarded_request(
      stream_, *policy_, script_.get(), origin != nullptr ? *origin : context.origin);
  if (!request) return abort(http::Status::head_too_large, {}, context.now);
  request->has_body = body != nullptr;
  request->content_length = body != nullptr && !stream_.is_receiving_body()
                                ? body->get_received_size()
                                : stream_.request.content_length;
  // Some servers require a length for these methods.
  if (body == nullptr && !stream_.request.is_safe_method() &&
      stream_.request.method != http::Method::delete_)
    request->content_length = 0;

  lease_.set_group(context.upstreams.get_group(*policy_, context.now), context.origin.socket);
  codec_ = lease_.get_group().create_codec();
  codec_->encode_head(*request, output_.bytes);
  encode_request_body();
  start_time_ = context.now;
  phase_ = Phase::acquiring;
}

// Encodes the next part of the body, in place of what has been sent.
void Exchange::encode_request_body() {
  http::BodyBuffer* body = stream_.request_body.get();
  const std::string_view bytes = request_body_     ? request_body_->peek_bytes()
                                 : body != nullptr ? body->peek_bytes()
                                                   : std::string_view();
  if (!bytes.empty()) {
    if (output_.sent_size > 0) {
      output_.bytes.clear();
      output_.sent_size = 0;
      has_whole_output_ = false;
    }
    codec_ ? codec_->encode_body(bytes, output_.bytes) : void(output_.bytes.append(bytes));
    request_body_ ? request_body_->consume_bytes(bytes.size()) : body->consume_bytes(bytes.size());
  }
  if (request_body_ && request_body_->is_empty()) request_body_.reset();
  if (request_body_ || stream_.is_receiving_body() ||
      (body != nullptr && !body->peek_bytes().empty()))
    return;
  if (codec_) codec_->encode_end(output_.bytes);
  request_state_ = RequestState::encoded;
  is_request_encoded_ = true;
}

// All of the request has been sent. In a tunnel, that passes on the client's half-close.
void Exchange::end_request(Instant now) {
  if (stream_.is_tunnel && !lease_.get_connection()->shut_down_sending()) return;
  close_request(now);
}

void Exchange::close_request(Instant now) {
  request_state_ = RequestState::closed;
  if (!stream_.is_tunnel) return;
  stream_.discard_request_body();
  if (is_response_complete_) finish(now);
}

std::span<char> Exchange::prepare_send() {
  if (phase_ != Phase::transferring || (get_socket_interest() & os::writable) == 0) return {};
  upstream::Connection& connection = *lease_.get_connection();
  return connection.has_events(os::writable) ? connection.prepare_send(output_) : std::span<char>();
}

// After an error, the upstream's response may still be readable, such as a 413.
void Exchange::commit_send(ssize_t result, const ExchangeContext& context) {
  upstream::Connection& connection = *lease_.get_connection();
  if (result > 0) {
    has_sent_bytes_ = true;
    last_progress_time_ = context.now;
  }
  if (!connection.commit_send(output_, result)) {
    connection.poll_socket();
    close_request(context.now);
  } else if (request_state_ == RequestState::encoded && !connection.has_unsent_bytes(output_)) {
    end_request(context.now);
  }
}

}  // namespace prws::handlers
