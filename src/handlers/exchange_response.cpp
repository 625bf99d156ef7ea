// The direction of an Exchange from the upstream to the client.

#include "prws/handlers/exchange.hpp"
#include "prws/handlers/forwarded_response.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::handlers {

namespace {

// After these schemes, a server takes every request on the connection for that user's.
bool authenticates_connection(const http::RequestHead& request) {
  std::string_view credentials = request[http::HeaderId::authorization];
  const std::string_view scheme = util::take_until(credentials, ' ');
  return util::equals_ignore_case(scheme, "ntlm") || util::equals_ignore_case(scheme, "negotiate");
}

}  // namespace

// Takes what the codec decodes from one receive.
class Exchange::Receiver final : public codec::ResponseSink {
 public:
  // `segment` is null if the body must be copied out of it.
  Receiver(Exchange& exchange, util::ByteBuffer* segment)
      : exchange_(exchange), segment_(segment) {}

  void on_head(const codec::UpstreamHead& head) override { exchange_.accept_head(head); }

  void on_body(std::string_view bytes) override {
    if (exchange_.observer_ != nullptr) exchange_.observer_->observe_body(bytes.size());
    exchange_.encoder_ ? uncompressed_.append(bytes)
                       : exchange_.response_body_.append(bytes, segment_);
  }

  void on_error_output(std::string_view text) override {
    constexpr std::size_t max_logged_size = 2 << 10;
    static telemetry::LogRateLimiter log_limiter(100);
    telemetry::log_rate_limited(
        log_limiter, "upstream {} wrote to stderr: {}", exchange_.lease_.get_server()->name,
        text.substr(0, std::min(text.find_last_not_of("\r\n") + 1, max_logged_size)));
  }

  // All that one receive has decoded is compressed as one part.
  void flush_body(bool is_last) {
    if (exchange_.encoder_)
      exchange_.response_body_.append(
          exchange_.encoder_->encode_part(uncompressed_.get_bytes(), is_last));
  }

 private:
  Exchange& exchange_;
  util::ByteBuffer* segment_;
  util::ByteBuffer uncompressed_;
};

// A FastCGI worker is scarce, so its response is read without waiting for the client.
bool Exchange::can_receive() const {
  return !is_response_complete_ &&
         (is_fastcgi() ? response_body_.can_append() : response_body_.is_empty());
}

bool Exchange::should_receive() {
  return phase_ == Phase::transferring && can_receive() &&
         lease_.get_connection()->has_events(os::readable);
}

void Exchange::commit_receive(util::ByteBuffer& segment, const net::Transfer& transfer,
                              const ExchangeContext& context) {
  using enum telemetry::UpstreamError;
  using codec::DecodeStatus;
  const upstream::Connection::Received received =
      lease_.get_connection()->commit_receive(transfer.bytes, transfer.result);
  // A shorter receive means memory pressure, under which a response must not keep a whole segment.
  Receiver receiver(*this, transfer.bytes.size() == segment.get_capacity() ? &segment : nullptr);
  const bool had_head = has_response_head();
  DecodeStatus status = DecodeStatus::incomplete;
  if (!received.bytes.empty()) {
    has_received_bytes_ = true;
    last_progress_time_ = context.now;
    if (codec_) {
      status = codec_->decode_response(received.bytes, receiver);
    } else {
      receiver.on_body(received.bytes);
    }
  }
  if (status == DecodeStatus::incomplete && received.is_closed && received.error == 0 &&
      (!codec_ || codec_->ends_at_close())) {
    status = DecodeStatus::complete;
  }
  receiver.flush_body(status == DecodeStatus::complete);
  if (!had_head && has_response_head())
    start_response(status == DecodeStatus::complete, context.now);

  if (status == DecodeStatus::complete) {
    complete_response(!received.is_closed, context.now);
  } else if (status != DecodeStatus::incomplete) {
    handle_transfer_failure(
        {status == DecodeStatus::invalid ? invalid_response : truncated_response,
         std::string(codec_->get_error())},
        context);
  } else if (received.is_closed && stream_.is_tunnel) {
    abort({}, telemetry::CloseReason::upstream_failed, context.now);
  } else if (received.is_closed) {
    handle_transfer_failure({has_received_bytes_ ? truncated_response : connection_closed,
                             received.error != 0 ? os::describe_errno(received.error)
                                                 : "the server closed the connection"},
                            context);
  }
}

void Exchange::accept_head(const codec::UpstreamHead& head) {
  if (head.status == http::Status::early_hints) add_early_hints(stream_, head);
  if (head.status < http::Status::ok && head.status != http::Status::switching_protocols) return;
  const ForwardedTraits traits = set_forwarded_response(stream_, head, *policy_, is_protected_);
  upstream_status_ = static_cast<std::uint16_t>(head.status);
  is_long_lived_ = traits.is_event_stream || head.status == http::Status::switching_protocols;
  if (traits.must_compress) encoder_ = std::make_unique<GzipEncoder>();
  if (observer_ != nullptr) observer_->observe_head(head, start_time_, last_progress_time_);
}

// `is_complete` is true if the whole response came with its head.
void Exchange::start_response(bool is_complete, Instant now) {
  lease_.get_group().record_response(*lease_.get_server(), upstream_status_, now - start_time_);
  if (is_long_lived_) lease_.release_permit();
  stream_.state = http::Stream::State::response_ready;
  // Closing tells an HTTP/1 client that it may stop sending a body that the upstream has rejected.
  if (stream_.is_receiving_body()) stream_.request.keep_alive = false;

  if (stream_.response.status == http::Status::switching_protocols) {
    telemetry::count(telemetry::Counter::upstream_tunnels);
    stream_.start_tunnel();
    codec_.reset();
    request_state_ = RequestState::open;
  } else if (!stream_.response.allows_body() || stream_.request.method == http::Method::head) {
    return;
  } else if (is_complete && response_body_.can_append()) {
    stream_.response.content_length = response_body_.peek_bytes().size();
    return stream_.response_body.set_memory(response_body_.peek_bytes());
  }
  stream_.response_body.set_borrowed_producer(*this);
}

void Exchange::complete_response(bool is_open, Instant now) {
  is_response_complete_ = true;
  if (observer_ != nullptr) observer_->observe_completion();
  if (stream_.is_tunnel && request_state_ != RequestState::closed) return;
  const bool is_request_sent =
      is_request_encoded_ && !lease_.get_connection()->has_unsent_bytes(output_);
  if (is_open && is_request_sent && codec_ && codec_->is_reusable() &&
      !authenticates_connection(stream_.request))
    lease_.release_for_reuse(now);
  finish(now);
}

http::BodyChunk Exchange::peek_chunk(std::uint64_t max_size, bool /*accepts_file*/,
                                     http::BodyContext& context) {
  using Kind = http::BodyChunk::Kind;
  if (const std::string_view bytes = response_body_.peek_bytes(); !bytes.empty()) {
    last_progress_time_ = context.now;
    return {Kind::data, std::min<std::uint64_t>(max_size, bytes.size()), bytes.data()};
  }
  if (get_pending_since()) return {Kind::pending};
  if (is_finished()) return {Kind::end};
  return {.kind = Kind::error,
          .close_reason = truncation_reason_.value_or(telemetry::CloseReason::file_failed)};
}

std::optional<Instant> Exchange::get_pending_since() const {
  const bool is_pending = response_body_.is_empty() ? !is_response_complete_ && !truncation_reason_
                                                    : response_body_.peek_bytes().empty() &&
                                                          !response_body_.has_lost_data();
  return is_pending ? std::optional(last_progress_time_) : std::nullopt;
}

}  // namespace prws::handlers
