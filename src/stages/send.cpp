// Builds, encodes and writes responses. Heads and small bodies go first, in one write for each
// connection and one submission for the batch. Large bodies follow, shortest remainder first. A
// connection sends at most send.quantum in one pass, so a download is delayed but never starved.

#include <boost/container/static_vector.hpp>

#include "prws/handlers/handler.hpp"
#include "prws/handlers/request_rules.hpp"
#include "prws/handlers/throttle.hpp"
#include "prws/net/socket.hpp"
#include "prws/os/mapping.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

// The output is flushed beyond this size, so that it stays in the CPU's cache.
constexpr std::size_t flush_threshold = 192 << 10;
constexpr std::size_t send_buffer_size =
    flush_threshold + server::OverloadManager::max_write_size + codec::OutputBuffer::max_overshoot;

char* get_plaintext_buffer() {
  thread_local const os::Mapping memory(send_buffer_size);
  return memory.data();
}

// Transfers point into it, so it has capacity for a whole batch and never reallocates.
std::string& get_ciphertext_buffer() {
  thread_local std::string bytes;
  if (bytes.capacity() < send_buffer_size) bytes.reserve(2 * send_buffer_size);
  return bytes;
}

// The state of one thread for one batch.
class BatchSender {
 public:
  BatchSender(const Context& context, const config::Settings& settings, Instant now)
      : io_(context.io),
        settings_(settings),
        overload_(context.connections.get_overload_manager()),
        body_context_{now, overload_.connection_memory} {}

  // Returns the jobs that response bodies have started.
  engine::Batch send_blocks(const engine::Batch& blocks) {
    const std::time_t date = os::get_calendar_time();
    const bool has_many_stalled = overload_.has_many_stalled_connections();
    // First for the whole batch, so that the handlers' prefetches overlap.
    for (server::Block& block : blocks.as_range<server::Block>()) build_responses(block, date);
    for (server::Block& block : blocks.as_range<server::Block>()) {
      if (writes_.size() + unfinished_.size() == os::max_transfers) send_until_blocked();
      block.outcome = Outcome::finished;
      block.date = date;
      block.connection->set_notsent_lowat(has_many_stalled ||
                                          block.get_codec().interleaves_responses());
      if (may_write(block)) prepare_write(block);
    }
    send_until_blocked();
    for (engine::Task& job : body_context_.jobs.as_range()) job.outcome = Outcome::needs_disk;
    return std::move(body_context_.jobs);
  }

 private:
  struct Write {
    server::Block* block;
    http::BodySource* direct_body = nullptr;  // follows the encoded bytes
    std::uint64_t direct_body_size = 0;
  };
  template <class Item>
  using Group = boost::container::static_vector<Item, os::max_transfers>;

  static void build_responses(server::Block& block, std::time_t date) {
    for (http::Stream& stream : block.streams) {
      if (stream.state == http::Stream::State::processed) {
        stream.handler->build_response(stream, date);
        stream.state = http::Stream::State::response_ready;
      }
      if (stream.has_request_rules && stream.state == http::Stream::State::response_ready)
          [[unlikely]]
        handlers::throttle_response(stream, block.now);
    }
  }

  bool may_write(const server::Block& block) const {
    return block.connection->ownership.has_events(os::writable) &&
           block.sent_size < settings_.send_quantum;
  }

  void prepare_write(server::Block& block) {
    if (!block.pending_output.empty()) return add_transfer({&block}, block.pending_output, false);
    if (buffered_size_ > flush_threshold) flush_transfers();

    tls::TlsSession* tls = block.connection->get_tls();
    body_context_.connection = block.connection_id;
    codec::OutputBuffer output(get_plaintext_buffer() + buffered_size_, max_write_size_,
                               tls == nullptr, body_context_);
    if (!block.is_finished) block.get_codec().encode_output(block, output);
    if (has_request_rules_) [[unlikely]]
      std::ranges::for_each(block.closed_streams, handlers::release_request_permit);
    const std::span<char> bytes =
        tls != nullptr ? encrypt_output(block, output.get_bytes()) : output.get_bytes();
    buffered_size_ += bytes.size();

    const Write write{&block, output.direct_body, output.direct_body_size};
    if (!bytes.empty()) {
      // With MSG_MORE the kernel holds a partial packet for the body or the FIN that follows.
      add_transfer(write, bytes, write.direct_body != nullptr || block.is_finished);
    } else if (write.direct_body != nullptr) {
      unfinished_.push_back(write);
    }
  }

  std::span<char> encrypt_output(server::Block& block, std::span<const char> plaintext) {
    server::ProtocolSession& session = *block.connection->session;
    std::string& ciphertext = get_ciphertext_buffer();
    if (!std::exchange(has_ciphertext_, true)) ciphertext.clear();
    const std::size_t start = ciphertext.size();
    session.tls->encrypt({plaintext.data(), plaintext.size()}, ciphertext);
    if ((block.is_finished || block.is_output_closed) &&
        !std::exchange(session.has_sent_close_notify, true))
      session.tls->send_close_notify(ciphertext);
    return std::span(ciphertext).subspan(start);
  }

  void add_transfer(const Write& write, std::span<char> bytes, bool has_more) {
    transfers_.push_back({write.block->connection->socket, bytes, has_more});
    writes_.push_back(write);
  }

  void flush_transfers() {
    io_.send_all({transfers_.data(), transfers_.size()}, settings_.io_uring);
    for (std::size_t i = 0; i < writes_.size(); ++i) {
      server::Block& block = *writes_[i].block;
      const std::span<const char> bytes = transfers_[i].bytes;
      const std::span<const char> unsent = bytes.subspan(record_write(block, transfers_[i].result));
      if (!unsent.empty()) block.connection->ownership.clear_events(os::writable);
      if (!unsent.empty() || !block.pending_output.empty())
        std::string(unsent.begin(), unsent.end()).swap(block.pending_output);
      if (may_write(block) && !block.close_reason && block.has_output())
        unfinished_.push_back(writes_[i]);
    }
    writes_.clear();
    transfers_.clear();
    buffered_size_ = 0;
    has_ciphertext_ = false;
  }

  // Returns the number of bytes that the socket accepted.
  static std::size_t record_write(server::Block& block, ssize_t result) {
    if (result < 0 && result != -EAGAIN)
      block.abort_connection(telemetry::CloseReason::client_reset);
    const auto size = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
    block.sent_size += size;
    telemetry::count(telemetry::Counter::sent_bytes, size);
    return size;
  }

  // The send loop. It ends when every connection has no output, a full socket or no quantum left.
  void send_until_blocked() {
    for (flush_transfers(); !unfinished_.empty(); flush_transfers()) {
      Group<Write> round = std::exchange(unfinished_, {});
      if (settings_.send_order == config::SendOrder::shortest)
        std::ranges::sort(round, {}, &Write::direct_body_size);
      for (const Write& write : round) {
        if (write.direct_body == nullptr || send_direct_body(*write.block, *write.direct_body))
          prepare_write(*write.block);
      }
    }
  }

  // Returns true if the whole body was sent.
  bool send_direct_body(server::Block& block, http::BodySource& body) {
    const int socket = block.connection->socket;
    body_context_.connection = block.connection_id;
    while (!body.is_finished()) {
      if (!may_write(block) || block.close_reason) return false;
      const http::BodyChunk chunk =
          body.peek_chunk(settings_.send_quantum - block.sent_size, true, body_context_);
      if (chunk.kind == http::BodyChunk::Kind::pending) return false;
      if (const http::Stream& stream = block.streams.front();
          body.get_consumed_size() + chunk.size == stream.response.content_length)
        handlers::release_request_permit(stream);
      const ssize_t result = chunk.kind != http::BodyChunk::Kind::data ? 0
                             : chunk.fd >= 0
                                 ? net::send_file(socket, chunk.fd, chunk.offset, chunk.size)
                                 : net::send_bytes(socket, {chunk.bytes, chunk.size});
      if (result == 0 || result == -EIO) block.abort_connection(chunk.close_reason);
      const std::size_t size = record_write(block, result);
      if (size > 0) body.consume_bytes(size);
      block.has_progress |= size > 0;
      // A short sendfile can also mean that the file was truncated, which only the next call shows.
      if (result == -EAGAIN || (size < chunk.size && chunk.bytes != nullptr))
        block.connection->ownership.clear_events(os::writable);
    }
    return true;
  }

  const SocketIo& io_;
  const config::Settings& settings_;
  server::OverloadManager& overload_;
  const bool has_request_rules_ = settings_.sites->has_request_rules();
  const std::size_t max_write_size_ = overload_.get_max_write_size();
  http::BodyContext body_context_;
  std::size_t buffered_size_ = 0;
  bool has_ciphertext_ = false;  // the ciphertext buffer belongs to the present transfers
  Group<net::Transfer> transfers_;
  Group<Write> writes_;      // one for each transfer
  Group<Write> unfinished_;  // for the next round of the send loop
};

class SendStage final : public engine::Stage {
 public:
  explicit SendStage(Context context) : context_(context) {}

  void run(engine::Batch& batch, Instant now) override {
    const config::SettingsSnapshot settings = context_.settings.get_snapshot();
    batch.append(BatchSender(context_, *settings, now).send_blocks(batch));
  }

 private:
  const Context context_;
};

}  // namespace

std::unique_ptr<engine::Stage> create_send_stage(Context context) {
  return std::make_unique<SendStage>(context);
}

}  // namespace prws::stages
