#include "prws/handlers/fill_codec.hpp"

#include "prws/handlers/proxy_handler.hpp"
#include "prws/handlers/response_metadata.hpp"

namespace prws::handlers {
namespace {

using StreamState = http::Stream::State;

// The headers that would make the response a part, a 304, or compressed for one client.
bool narrows_response(const http::Header& header, const routing::Policy& policy) {
  const std::optional<http::HeaderId> id = http::find_header_id(header.name);
  return id && (*id <= http::HeaderId::range ||
                (*id == http::HeaderId::accept_encoding && policy.compress));
}

class FillCodec final : public codec::ServerCodec, ExchangeObserver {
 public:
  FillCodec(const FillSource& source, cache::ResponseCache& cache,
            std::shared_ptr<cache::Fill> fill)
      : cache_(cache),
        fill_(std::move(fill)),
        route_(source.route),
        origin_(source.origin),
        client_(source.stream.client),
        is_secure_(source.stream.is_secure),
        version_(source.stream.request.version),
        target_(source.stream.request.target),
        rewritten_target_(get_rewritten_target(source.stream)),
        authority_(source.stream.request[http::HeaderId::host]),
        host_(source.stream.host),
        path_(source.stream.path),
        user_(source.stream.user) {
    if (route_.policy->upstream.protocol != routing::UpstreamProtocol::http)
      origin_.server_address = origin_.get_server_address();
    if (source.entry.metadata && !source.entry.metadata->upstream_lines.empty()) {
      stored_ = source.entry.metadata;
      stored_identity_ = source.entry.resource.representations[0];
    }
  }
  FillCodec(const FillCodec&) = delete;
  FillCodec& operator=(const FillCodec&) = delete;
  ~FillCodec() override {
    if (is_published_) return;
    fill_->fail(http::Status::unavailable);
    publish_result();
  }

  // Keeps only what the upstream will get, so that a variant is stored under those values.
  bool copy_request_headers(std::string_view lines) {
    thread_local std::vector<http::Header> headers;
    http::split_header_lines(lines, headers);
    const http::HopByHopFilter hop_by_hop(headers);
    if (!hop_by_hop.is_valid()) return false;
    header_lines_.reserve(lines.size());
    for (const http::Header& header : headers) {
      if (!hop_by_hop.matches(header) && !narrows_response(header, *route_.policy) &&
          (header.kind != http::HeaderKind::forwarding || origin_.is_trusted_proxy))
        http::append_header(header_lines_, header.name, header.value);
    }
    if (stored_ && !stored_->matches_variant(header_lines_)) stored_.reset();
    if (stored_) append_validators(header_lines_, *stored_);
    return true;
  }

  void decode_input(codec::CodecContext& context, codec::RequestSink& /*sink*/) override {
    stream_ = &context.open_stream();
    http::RequestHead& request = stream_->request;
    request.set_method("GET");
    request.version = version_;
    request.target = target_;
    request.header_lines = header_lines_;
    request.index_header(http::HeaderId::host, authority_, stream_->arena);
    http::for_each_header(header_lines_, [&](std::string_view name, std::string_view value) {
      if (http::find_header_id(name) == http::HeaderId::authorization)
        request.index_header(http::HeaderId::authorization, value, stream_->arena);
    });
    stream_->client = client_;
    stream_->is_secure = is_secure_;
    stream_->host = host_;
    stream_->path = path_;
    stream_->user = user_;
    stream_->start_time = context.now;
    if (!rewritten_target_.empty())
      RequestRules::start(*stream_).rewritten_target = rewritten_target_;
    start_fill_exchange(*stream_, route_, *this);
  }

  void encode_output(codec::CodecContext& context, codec::OutputBuffer& output) override {
    if (!has_output(context)) return;
    fill_->set_upstream_summary(stream_->exchange->get_summary(output.body_context.now));
    if (!transfer_response(output.body_context)) {
      stream_->codec_buffer_size = static_cast<std::uint32_t>(
          std::min<std::uint64_t>(fill_->get_unstorable_size(), util::ByteBuffer::segment_size));
      return fill_->wake_readers();
    }
    publish_result();
    context.close_reason = telemetry::CloseReason::completed;
  }

  bool has_output(const codec::CodecContext& context) const override {
    if (stream_ == nullptr || context.close_reason) return false;
    return stream_->state == StreamState::response_ready ||
           (stream_->state == StreamState::sending && fill_->can_append() &&
            !stream_->response_body.get_pending_since()) ||
           fill_->is_abandoned();
  }

  http::WaitReason update_wait_states(codec::CodecContext& context) override {
    stream_->update_wait_state(context.now);
    return http::WaitReason::none;
  }

  void reset_stream(codec::CodecContext& context, http::Stream& /*stream*/,
                    telemetry::CloseReason reason) override {
    context.close_reason = reason;
  }

  bool wants_input(const codec::CodecContext& /*context*/) const override { return false; }
  http::Stream* open_incomplete_request(codec::CodecContext& /*context*/) override {
    return nullptr;
  }
  void start_shutdown(codec::CodecContext& /*context*/) override {}
  void close_gracefully(codec::CodecContext& /*context*/) override {}
  bool interleaves_responses() const override { return false; }

 private:
  void observe_head(const codec::UpstreamHead& head, Instant request_time, Instant now) override {
    const http::ResponseTiming timing{request_time, now, os::get_calendar_time()};
    const FillRequest request{route_, header_lines_, is_secure_, origin_.is_trusted_proxy};
    is_revalidated_ = stored_ && head.status == http::Status::not_modified;
    if (!is_revalidated_) {
      metadata_ = create_response_metadata(request, head, timing);
      return;
    }
    const std::vector<http::Header> headers = merge_revalidated_headers(*stored_, head);
    metadata_ = create_response_metadata(
        request, {stored_->status, headers, stored_identity_->body->size}, timing);
  }

  bool handle_failure(http::Status status) override {
    failure_status_ = status;
    stream_->state = StreamState::response_ready;
    return true;
  }

  const RequestOrigin* get_client_origin() const override { return &origin_; }

  // Returns true once the fill has ended.
  bool transfer_response(http::BodyContext& context) {
    if (!metadata_) {
      fill_->fail(failure_status_);
    } else if (is_revalidated_) {
      fill_->complete_revalidation(metadata_, stored_identity_);
    } else {
      if (std::exchange(stream_->state, StreamState::sending) == StreamState::response_ready)
        fill_->start_response(metadata_, stream_->response.content_length);
      return transfer_body(context);
    }
    return true;
  }

  bool transfer_body(http::BodyContext& context) {
    using Kind = http::BodyChunk::Kind;
    http::BodySource& body = stream_->response_body;
    while (!body.is_finished()) {
      const http::BodyChunk chunk = body.peek_chunk(UINT64_MAX, false, context);
      if (chunk.kind == Kind::error || fill_->is_abandoned()) {
        fill_->fail(failure_status_);
        return true;
      }
      if (chunk.kind != Kind::data || !fill_->can_append()) return false;
      fill_->append_body({chunk.bytes, chunk.size});
      body.consume_bytes(chunk.size);
    }
    fill_->complete_response();
    return true;
  }

  // In this order, so that a reader's next request finds the response in the cache.
  void publish_result() {
    is_published_ = true;
    cache_.post_finished_fill(fill_);
    fill_->wake_readers();
  }

  cache::ResponseCache& cache_;
  const std::shared_ptr<cache::Fill> fill_;
  const ForwardingRoute route_;
  RequestOrigin origin_;

  // The stream's views point into these.
  const net::IpAddress client_;
  const bool is_secure_;
  const http::Version version_;
  const std::string target_, rewritten_target_, authority_, host_, path_, user_;
  std::string header_lines_;

  std::shared_ptr<const cache::ResponseMetadata> stored_;  // null unless this is a revalidation
  std::shared_ptr<const files::Representation> stored_identity_;
  std::shared_ptr<const cache::ResponseMetadata> metadata_;  // once the head has arrived
  http::Stream* stream_ = nullptr;
  http::Status failure_status_ = http::Status::bad_gateway;
  bool is_revalidated_ = false;
  bool is_published_ = false;
};

}  // namespace

std::unique_ptr<codec::ServerCodec> create_fill_codec(const FillSource& source,
                                                      cache::ResponseCache& cache,
                                                      std::shared_ptr<cache::Fill> fill) {
  auto codec = std::make_unique<FillCodec>(source, cache, std::move(fill));
  if (!codec->copy_request_headers(source.stream.request.header_lines)) return nullptr;
  return codec;
}

}  // namespace prws::handlers
