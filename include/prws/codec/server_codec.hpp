#pragma once

#include <ctime>
#include <memory>
#include <optional>

#include "prws/codec/buffers.hpp"
#include "prws/http/stream_pool.hpp"
#include "prws/telemetry/counters.hpp"

namespace prws::codec {

// The state of one connection during one pipeline pass. It is part of the block.
struct CodecContext {
  http::Stream& open_stream() {
    streams.push_back(stream_pool.acquire_stream());
    return streams.back();
  }
  void close_stream(http::Stream& stream) {
    closed_streams.splice(closed_streams.end(), streams, http::StreamList::s_iterator_to(stream));
  }

  http::StreamList streams;         // open, oldest first
  http::StreamList closed_streams;  // for the finalize stage to log and release
  http::StreamPool stream_pool;

  Instant now;           // the start of the pass
  std::time_t date = 0;  // for the Date header

  bool is_input_closed = false;   // the client has sent its FIN or close_notify
  bool is_draining = false;       // set by `start_shutdown`
  bool has_progress = false;      // part of a response was encoded in this pass
  bool is_finished = false;       // the codec accepts and produces nothing more
  bool is_output_closed = false;  // the codec produces nothing more, but a tunnel still has input
  bool must_reset = false;        // a FIN would make a truncated response appear complete
  bool is_peer_finished = false;  // the client will send nothing more, so no linger is needed

  // If set, the connection closes at the end of this pass, whatever is still unsent.
  std::optional<telemetry::CloseReason> close_reason;

  // The connection's share of connections.memory.
  util::MemoryBudget* memory_budget = nullptr;
  util::MemoryReservation memory;

  InputBuffer input;
};

// Receives each request as soon as its head is decoded.
class RequestSink {
 public:
  // `status` is `ok`, or the error with which to reject a malformed request. The sink must advance
  // the stream's state, and either read or discard the request body.
  virtual void accept_request(http::Stream& stream, http::Status status) = 0;

 protected:
  ~RequestSink() = default;
};

// One version of HTTP on the server side: bytes to streams, and streams to bytes. A codec knows no
// socket, TLS, route or cache, and no other code knows which version a connection uses.
class ServerCodec {
 public:
  virtual ~ServerCodec() = default;

  // Consumes `context.input`, opens streams and fills their request bodies.
  virtual void decode_input(CodecContext& context, RequestSink& sink) = 0;

  // Encodes the responses that are ready, and closes the streams that are complete.
  virtual void encode_output(CodecContext& context, OutputBuffer& output) = 0;

  virtual bool wants_input(const CodecContext& context) const = 0;
  virtual bool has_output(const CodecContext& context) const = 0;

  // Sets each open stream's `wait`, and returns the connection's own wait reason.
  virtual http::WaitReason update_wait_states(CodecContext& context) = 0;

  // Aborts one stream. HTTP/1 can do that only by closing the connection, for `reason`.
  virtual void reset_stream(CodecContext& context, http::Stream& stream,
                            telemetry::CloseReason reason) = 0;

  // Opens a stream for a request whose head is incomplete, so that it can get an error response.
  // Null if there is no such request.
  virtual http::Stream* open_incomplete_request(CodecContext& context) = 0;

  // Tells the client to send no more requests, and lets the open streams finish.
  virtual void start_shutdown(CodecContext& context) = 0;

  // Ends the connection as soon as the protocol allows.
  virtual void close_gracefully(CodecContext& context) = 0;

  // True if a long response shares the socket with others. Little must then queue in the kernel.
  virtual bool interleaves_responses() const = 0;
};

}  // namespace prws::codec
