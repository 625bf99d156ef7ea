#pragma once

#include "prws/handlers/forwarded_request.hpp"
#include "prws/handlers/gzip_encoder.hpp"
#include "prws/handlers/spool.hpp"
#include "prws/net/transfers.hpp"
#include "prws/telemetry/upstream_summary.hpp"
#include "prws/upstream/lease.hpp"
#include "prws/upstream/manager.hpp"

namespace prws::handlers {

// What an exchange may use. The upstream stage makes one for each batch.
struct ExchangeContext {
  upstream::UpstreamManager& upstreams;
  std::span<const std::string> disabled_servers;
  SpoolStore& spool_store;
  const std::string& spool_directory;
  const util::MemoryBudget& memory_budget;
  Instant now;
  RequestOrigin origin = {};  // of the exchange that is being run
};

// Where a request is forwarded to.
struct ForwardingRoute {
  std::shared_ptr<const routing::Policy> policy;
  std::shared_ptr<const files::PhpScript> script;  // null unless the upstream is PHP
  bool is_protected = false;                       // an access rule applies to the request
};

// How the response cache follows an exchange.
class ExchangeObserver {
 public:
  // For the final head, after `Stream::response` has been set from it.
  virtual void observe_head(const codec::UpstreamHead& head, Instant request_time, Instant now) = 0;
  virtual void observe_body(std::size_t /*size*/) {}
  virtual void observe_completion() {}

  // For a failure before the head. Returns false to let the stream respond with `status`.
  virtual bool handle_failure(http::Status /*status*/) { return false; }

  // Null if the request came on the stream's own connection.
  virtual const RequestOrigin* get_client_origin() const { return nullptr; }

 protected:
  ~ExchangeObserver() = default;
};

// The forwarding of one stream's request to an upstream, and of the response back, in HTTP or
// FastCGI. It never blocks, and makes no system call for data: the upstream stage batches those.
// Only the owner of the stream's connection may access it.
//
// exchange.cpp has the attempts and the waits, exchange_request.cpp the direction towards the
// upstream, and exchange_response.cpp the direction towards the client.
class Exchange final : http::BodyProducer {
 public:
  // `observer` may be null.
  Exchange(http::Stream& stream, ForwardingRoute route, ExchangeObserver* observer);
  ~Exchange() override;

  // True if a run of the upstream stage can make progress.
  bool is_runnable();

  // The upstream stage calls these in this order. `prepare_send` returns the bytes for the socket,
  // if there are any and it is writable. `commit_receive` may take the memory of `segment`, which
  // `transfer` has received into.
  void advance(const ExchangeContext& context);
  std::span<char> prepare_send();
  void commit_send(ssize_t result, const ExchangeContext& context);
  bool should_receive();
  void commit_receive(util::ByteBuffer& segment, const net::Transfer& transfer,
                      const ExchangeContext& context);
  int get_socket() const { return lease_.get_connection()->get_socket(); }

  // At the end of a pass: arranges to be woken, and frees the buffers that are empty.
  void prepare_to_wait();

  // Empty while the stream waits for its client to read, or for the spool's file.
  std::optional<http::WaitState> get_wait_state() const;

  // The deadline of that wait has passed.
  void expire() { is_expired_ = true; }

  const routing::Policy& get_policy() const { return *policy_; }
  const files::PhpScript* get_script() const { return script_.get(); }
  telemetry::UpstreamSummary get_summary(Instant now) const;
  std::size_t get_memory_usage() const;

 private:
  enum class Phase : std::uint8_t {
    buffering,     // the first part of the request body, or for FastCGI all of it
    acquiring,     // a permit, or space in a Unix socket's backlog
    connecting,    // including the TLS handshake
    transferring,  // in both directions
    finished       // the upstream is released; the client may still have to read
  };
  enum class RequestState : std::uint8_t {
    open,     // more of the body is to be encoded
    encoded,  // `output_` has the end of it
    closed    // sent, or no longer needed
  };

  bool is_fastcgi() const { return policy_->upstream.protocol != routing::UpstreamProtocol::http; }
  bool has_response_head() const { return upstream_status_ != 0; }

  // exchange.cpp
  void connect(const ExchangeContext& context, std::optional<upstream::Failure> previous = {});
  std::optional<upstream::Failure> continue_attempt(const ExchangeContext& context,
                                                    bool is_overdue);
  void handle_timeout(const ExchangeContext& context);
  void handle_transfer_failure(upstream::Failure failure, const ExchangeContext& context);
  void fail(const upstream::Failure& failure, Instant now);
  void abort(http::Status status, telemetry::CloseReason reason, Instant now);
  void finish(Instant now);
  os::Events get_socket_interest() const;

  // exchange_request.cpp
  bool has_request_work() const;
  bool is_waiting_for_request_body() const;
  bool check_request_body(Instant now);
  void buffer_request(const ExchangeContext& context);
  void encode_request_body();
  void end_request(Instant now);
  void close_request(Instant now);

  // exchange_response.cpp
  class Receiver;
  bool can_receive() const;
  void start_response(bool is_complete, Instant now);
  void complete_response(bool is_open, Instant now);
  void accept_head(const codec::UpstreamHead& head);
  http::BodyChunk peek_chunk(std::uint64_t max_size, bool accepts_file,
                             http::BodyContext& context) override;
  void consume_bytes(std::uint64_t count) override { response_body_.consume_bytes(count); }
  bool is_finished() const override { return is_response_complete_ && response_body_.is_empty(); }
  std::optional<Instant> get_pending_since() const override;

  http::Stream& stream_;
  const std::shared_ptr<const routing::Policy> policy_;
  std::shared_ptr<const files::PhpScript> script_;
  ExchangeObserver* const observer_;
  upstream::Lease lease_;
  std::unique_ptr<codec::ClientCodec> codec_;  // null in a tunnel
  std::unique_ptr<Spool> request_body_;        // what arrived before the first attempt
  upstream::SendBuffer output_;
  Spool response_body_;
  std::unique_ptr<GzipEncoder> encoder_;
  Instant start_time_;  // of the first attempt
  Instant last_progress_time_;
  Duration duration_{};  // set by `finish`
  std::uint16_t upstream_status_ = 0;
  std::optional<telemetry::UpstreamError> error_;
  std::optional<telemetry::CloseReason> truncation_reason_;
  Phase phase_ = Phase::buffering;
  RequestState request_state_ = RequestState::open;
  const bool is_protected_ : 1;
  bool is_expired_ : 1 = false;
  bool is_poller_full_ : 1 = false;
  bool has_sent_bytes_ : 1 = false;  // in this attempt
  bool has_received_bytes_ : 1 = false;
  bool is_request_encoded_ : 1 = false;  // whole; a failed send closes the request before that
  bool has_whole_output_ : 1 = true;     // `output_` starts at the start of the request
  bool is_long_lived_ : 1 = false;       // a tunnel or an event stream
  bool is_compacted_ : 1 = false;
  bool is_response_complete_ : 1 = false;
};

}  // namespace prws::handlers
