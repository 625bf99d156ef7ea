#pragma once

#include <algorithm>
#include <string>

#include "prws/engine/task.hpp"
#include "prws/handlers/exchange.hpp"
#include "prws/server/connection.hpp"
#include "prws/server/outcome.hpp"

namespace prws::server {

// One connection during one pass through the pipeline: its input, its streams and its unsent
// output. The holder of the block owns the connection.
class Block : public engine::Task, public codec::CodecContext {
 public:
  explicit Block(util::MemoryBudget& budget) { memory_budget = &budget; }

  codec::ServerCodec& get_codec() const { return *connection->codec; }

  std::span<char> get_receive_buffer() {
    return connection->get_tls() != nullptr
               ? std::span(ciphertext_buffer_.data(), ciphertext_buffer_.size())
               : input.get_writable_span();
  }

  bool has_output() const {
    if (!pending_output.empty()) return true;
    if (!is_finished) return get_codec().has_output(*this);
    return connection->get_tls() != nullptr && !connection->session->has_sent_close_notify;
  }

  // The stage that the block needs once its input is decoded.
  Outcome get_next_outcome() const {
    const auto is_processing = [](const http::Stream& stream) {
      return stream.state == http::Stream::State::processing;
    };
    return std::ranges::any_of(streams, is_processing) ? Outcome::parsed
                                                       : get_outcome_after_lookup();
  }

  Outcome get_outcome_after_lookup() const {
    bool is_runnable = false;
    for_each_exchange([&](const http::Stream& stream) {
      is_runnable = is_runnable || stream.exchange->is_runnable();
    });
    if (is_runnable) return Outcome::needs_upstream;
    return has_output() ? Outcome::response_ready : Outcome::finished;
  }

  // Visits the streams whose exchanges may run. Where responses are sent in order, a request is
  // forwarded only after the earlier ones have had their effect.
  void for_each_exchange(auto visit) const {
    if (streams.empty() || (streams.front().exchange == nullptr && !connection->session)) return;
    const bool is_concurrent = get_codec().interleaves_responses();
    for (const http::Stream& stream : streams) {
      if (stream.exchange != nullptr) visit(const_cast<http::Stream&>(stream));
      if (!is_concurrent) return;
    }
  }

  // True if the response of `stream` must wait for that of an earlier stream.
  bool is_behind_other_stream(const http::Stream& stream) const {
    return &stream != &streams.front() && !get_codec().interleaves_responses();
  }

  // Closes the connection at the end of this pass, and sends nothing more.
  Outcome abort_connection(telemetry::CloseReason reason) {
    close_reason = close_reason.value_or(reason);
    return outcome = Outcome::finished;
  }

  // Prepares the block for another connection.
  void reset() {
    PRWS_ASSERT(streams.empty() && closed_streams.empty());
    is_input_closed = is_draining = has_progress = is_finished = is_peer_finished = false;
    is_output_closed = must_reset = false;
    close_reason.reset();
    sent_size = 0;
    ciphertext = {};
    input.clear();
    memory.release();
    if (!pending_output.empty()) std::string().swap(pending_output);
  }

  Connection* connection = nullptr;
  http::ConnectionId connection_id = -1;
  std::uint64_t sent_size = 0;  // in this pass, for send.quantum
  std::string_view ciphertext;  // received, and not yet decrypted
  std::string pending_output;   // encoded, and not yet accepted by the socket

 private:
  const os::Mapping ciphertext_buffer_{16 << 10};
};

}  // namespace prws::server
