#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <ctime>
#include <memory>
#include <new>

#include "prws/http/body_buffer.hpp"
#include "prws/http/body_source.hpp"
#include "prws/http/request_head.hpp"
#include "prws/http/response_head.hpp"
#include "prws/http/wait_state.hpp"
#include "prws/net/address.hpp"
#include "prws/util/arena.hpp"

namespace prws::handlers {
class Exchange;
class Handler;
}  // namespace prws::handlers

namespace prws::http {

using StreamHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

// One request and its response, for any HTTP version. Its address is stable until it is closed.
// Only the owner of its connection may access it.
class Stream : public StreamHook {
 public:
  enum class State : std::uint8_t {
    receiving_head,  // the codec has not passed the request on yet
    processing,      // Handler::process_stream is due
    forwarding,      // its exchange waits for an upstream's response head
    processed,       // Handler::build_response is due
    response_ready,  // `response` and `response_body` are set
    sending,         // the codec has encoded the response head
    finished         // the response is encoded whole, or the stream was reset
  };

  // A FIN does not tell whether the client has closed its socket or still reads. So the first byte
  // of the response is sent early, to which a closed socket responds with a reset.
  enum class Probe : std::uint8_t { none, due, sent };

  // What a codec keeps for a stream that needs more than `id`.
  struct CodecState {
    virtual ~CodecState() = default;
  };

  // Handler state that is too large for `create_handler_state`, or that has a destructor. It is
  // kept when the stream is reused.
  struct Extension {
    virtual ~Extension() = default;
  };

  // With a defaulted constructor, `new Stream()` would zero the uninitialised arrays.
  Stream() {}  // NOLINT(modernize-use-equals-default)
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() = default;

  // Prepares the stream for reuse.
  void reset() {
    state = State::receiving_head;
    handler = nullptr;
    exchange = nullptr;
    site_id = 0;
    is_secure = needs_continue = is_tunnel = was_forwarded = false;
    has_request_rules = uses_response_cache = awaits_fill = has_no_client = is_client_closing =
        false;
    probe = Probe::none;
    response_date = 0;
    codec_buffer_size = 0;
    wait.reason = WaitReason::none;
    host = path = user = input_text = early_hints = {};
    new (&request) RequestHead;
    new (&response) ResponseHead;
    response_body.reset();
    request_body.reset();
    codec_state.reset();
    arena.reset();
  }

  // Storage for the handler's own state, so that a handler needs no allocation.
  template <class HandlerState>
  HandlerState& create_handler_state() {
    static_assert(sizeof(HandlerState) <= sizeof handler_state_);
    static_assert(alignof(HandlerState) <= alignof(void*));
    static_assert(std::is_trivially_destructible_v<HandlerState>);
    return *new (handler_state_.data()) HandlerState;
  }
  template <class HandlerState>
  HandlerState& get_handler_state() {
    return *std::launder(reinterpret_cast<HandlerState*>(handler_state_.data()));
  }

  // For the codec, before it passes on a request that has a body.
  void create_request_body() {
    request_body = std::make_unique<BodyBuffer>();
    needs_continue = request.expects_continue();
  }
  bool is_receiving_body() const {
    return request_body && request_body->get_state() == BodyBuffer::State::receiving;
  }
  // Not while the handler may still reject the request.
  bool should_send_continue() const {
    return needs_continue && !request_body->is_discarding() && state != State::processing;
  }
  void discard_request_body() const {
    if (request_body) request_body->discard();
  }

  // True while the response, or the rest of it, depends on an upstream.
  bool depends_on_upstream() const { return exchange != nullptr || awaits_fill; }

  // For a 101 response. The two bodies then carry the connection's bytes, and end independently.
  // The handler discards the request body once it has passed on the end of it.
  void start_tunnel() {
    is_tunnel = true;
    request.keep_alive = false;
    request_body = std::make_unique<BodyBuffer>();
  }

  // A wait continues from its start for as long as its reason stays the same.
  void set_wait_reason(WaitReason reason, Instant now) {
    if (reason != wait.reason) wait = {reason, now};
  }

  // Sets the wait that is the same in every protocol: for the handler or the response body.
  // Otherwise the reason is `otherwise`.
  void update_wait_state(Instant now, WaitReason otherwise = WaitReason::none);

  // Copies `input_text` into the arena, so that the stream can outlive the block's input buffer.
  void detach_from_input();

  // Frees the text that the access log does not need, once the response head is encoded.
  void compact();

  std::size_t get_memory_usage() const;

  State state = State::receiving_head;
  bool is_secure = false;       // the client uses HTTPS, directly or through a trusted proxy
  bool needs_continue = false;  // the client waits for 100 Continue before it sends the body
  bool is_tunnel = false;
  bool was_forwarded = false;
  bool has_request_rules = false;    // `request_rules` is in use
  bool uses_response_cache = false;  // `cached_request` is in use
  bool awaits_fill = false;          // it has no deadline meanwhile, because the fill has
  bool has_no_client = false;        // it is the request of a fill
  bool is_client_closing = false;    // the client's FIN has arrived during the response
  Probe probe = Probe::none;
  std::int32_t id = 0;  // the codec's
  const handlers::Handler* handler = nullptr;
  handlers::Exchange* exchange = nullptr;  // of a forwarded request; its handler owns it
  std::uint64_t site_id = 0;               // VirtualHost::id, or 0 before routing
  std::string_view host;                   // without the port
  std::string_view path;                   // normalised

 private:
  alignas(void*) std::array<std::byte, 176> handler_state_;

 public:
  RequestHead request;
  std::unique_ptr<BodyBuffer> request_body;  // null if the request has no body
  std::string_view input_text;  // the part of the input buffer that `request` points into
  std::unique_ptr<CodecState> codec_state;
  std::unique_ptr<Extension> request_rules;
  std::unique_ptr<Extension> cached_request;
  net::IpAddress client;
  std::string_view user;  // authenticated, for the access log
  Instant start_time;
  Instant last_progress_time;           // of the response, for the codec
  std::uint32_t codec_buffer_size = 0;  // what the codec holds for this stream elsewhere
  WaitState wait{WaitReason::none, {}};
  std::time_t response_date = 0;  // 0 until the response head is encoded
  std::string_view early_hints;   // the header lines of a 103 response, until the codec takes them
  util::Arena arena;
  BodySource response_body;
  ResponseHead response;
};

using StreamList = boost::intrusive::list<Stream>;

}  // namespace prws::http
