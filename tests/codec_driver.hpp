#pragma once

#include <functional>
#include <string>

#include "prws/codec/protocols.hpp"

namespace prws::test {

// A body of unknown length, which the test appends to.
class ScriptedProducer final : public http::BodyProducer {
 public:
  http::BodyChunk peek_chunk(std::uint64_t max_size, bool /*accepts_file*/,
                             http::BodyContext& /*context*/) override {
    using Kind = http::BodyChunk::Kind;
    if (bytes.empty()) return {has_failed ? Kind::error : has_ended ? Kind::end : Kind::pending};
    return {Kind::data, std::min<std::uint64_t>(max_size, bytes.size()), bytes.data()};
  }
  void consume_bytes(std::uint64_t count) override { bytes.erase(0, count); }
  bool is_finished() const override { return has_ended && bytes.empty(); }
  std::optional<Instant> get_pending_since() const override {
    return bytes.empty() && !has_ended && !has_failed ? std::optional(Instant()) : std::nullopt;
  }

  std::string bytes;
  bool has_ended = false;
  bool has_failed = false;
};

// Drives a codec from bytes to bytes, with no socket and no handler.
class CodecDriver final : public codec::RequestSink {
 public:
  explicit CodecDriver(codec::ServerCodec& server_codec) : codec(server_codec) {
    budget.set_limit(64 << 20);
    context.memory_budget = &budget;
    context.date = 1'000'000'000;
  }
  CodecDriver(const CodecDriver&) = delete;
  CodecDriver& operator=(const CodecDriver&) = delete;
  ~CodecDriver() {
    context.streams.clear_and_dispose(std::default_delete<http::Stream>());
    context.closed_streams.clear_and_dispose(std::default_delete<http::Stream>());
  }

  static void set_response(http::Stream& stream, unsigned status, std::string_view body) {
    stream.response.status = static_cast<http::Status>(status);
    stream.response.content_length = body.size();
    stream.response_body.set_memory(body);
    stream.state = http::Stream::State::response_ready;
  }

  static ScriptedProducer& set_streamed_response(http::Stream& stream) {
    auto producer = std::make_unique<ScriptedProducer>();
    ScriptedProducer& result = *producer;
    stream.response_body.set_producer(std::move(producer));
    stream.state = http::Stream::State::response_ready;
    return result;
  }

  // One pass. Returns the part of `input` that the codec did not want, or had no space for.
  std::string_view decode(std::string_view input) {
    for (http::Stream& stream : context.streams) stream.detach_from_input();
    const std::string saved(context.input.get_bytes());
    const std::uint32_t scanned_size = context.input.scanned_size;
    context.input.clear();
    context.input.append(saved);
    context.input.scanned_size = scanned_size;
    if (context.is_finished || !codec.wants_input(context)) return input;
    const std::string_view accepted = input.substr(0, context.input.get_writable_span().size());
    context.input.append(accepted);
    codec.decode_input(context, *this);
    return input.substr(accepted.size());
  }

  std::string encode() {
    constexpr std::size_t soft_limit = 16 << 10;
    std::string bytes;
    while (!context.is_finished && codec.has_output(context)) {
      http::BodyContext body_context{context.now, budget};
      codec::OutputBuffer output(output_memory_.get(), soft_limit, false, body_context);
      codec.encode_output(context, output);
      bytes.append(output.get_bytes().begin(), output.get_bytes().end());
      if (context.close_reason) break;
    }
    return bytes;
  }

  void accept_request(http::Stream& stream, http::Status status) override {
    stream.state = http::Stream::State::processing;
    if (status == http::Status::ok) return on_request(stream);
    stream.discard_request_body();
    set_response(stream, http::to_code(status), "");
  }

  codec::ServerCodec& codec;
  util::MemoryBudget budget;
  codec::CodecContext context;
  std::function<void(http::Stream&)> on_request = [](http::Stream&) {};

 private:
  std::unique_ptr<char[]> output_memory_ =
      std::make_unique_for_overwrite<char[]>(2 * codec::OutputBuffer::max_overshoot);
};

}  // namespace prws::test
