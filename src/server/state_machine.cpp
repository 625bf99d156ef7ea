#include "prws/server/state_machine.hpp"

#include "prws/handlers/local_response.hpp"
#include "prws/os/epoll.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::server {
namespace {

using http::WaitReason;
using telemetry::CloseReason;

enum class TimeoutAction : std::uint8_t {
  none,
  close,             // the connection, at once
  close_gracefully,  // with GOAWAY and close_notify, where the protocol has them
  reject_request,    // 408 for an incomplete request head, and then close gracefully
  respond_504,       // to the stream
  expire_exchange,   // which decides between a retry, an error response and a reset
  reset_stream,      // which closes the connection in HTTP/1
};

struct StateRow {
  WaitReason reason;
  Duration config::Settings::*timeout;  // null: `fixed_timeout`
  Duration drain_timeout;               // an upper bound while the server drains
  TimeoutAction action;
  CloseReason close_reason;
  unsigned evictable_for;  // Resource bits
  Duration fixed_timeout = Duration::max();
};

constexpr auto state_table = [] {
  using enum WaitReason;
  using Action = TimeoutAction;
  using Close = CloseReason;
  using S = config::Settings;
  constexpr Duration same = Duration::max();
  constexpr auto memory = static_cast<unsigned>(Resource::memory);
  constexpr auto slots =
      static_cast<unsigned>(Resource::connections) | static_cast<unsigned>(Resource::sessions);
  constexpr auto session = static_cast<unsigned>(Resource::sessions);
  // clang-format off
  return std::to_array<StateRow>({
    // state          timeout             drain action                    close reason         evictable for
    {closed,          nullptr,            same, Action::none,             Close::completed,    0},
    {none,            nullptr,            same, Action::none,             Close::completed,    0},
    {handshake,       &S::head_timeout,   3s,   Action::close,            Close::head_timeout, slots},
    {request_head,    &S::head_timeout,   3s,   Action::reject_request,   Close::head_timeout, slots | memory},
    {idle,            &S::idle_timeout,   1s,   Action::close_gracefully, Close::idle_timeout, slots},
    {over_limit,      nullptr,            same, Action::reject_request,   Close::head_timeout, slots | memory, 1s},
    {socket_write,    &S::send_timeout,   same, Action::close,            Close::send_timeout, session | memory},
    {lingering,       &S::linger_timeout, same, Action::close,            Close::completed,    slots},
    {request_body,    &S::head_timeout,   3s,   Action::reset_stream,     Close::head_timeout, slots | memory},
    {handler,         &S::disk_timeout,   same, Action::respond_504,      Close::disk_timeout, 0},
    {response_body,   &S::disk_timeout,   same, Action::reset_stream,     Close::disk_timeout, 0},
    {flow_control,    &S::send_timeout,   same, Action::reset_stream,     Close::send_timeout, session | memory},
    {upload,          &S::body_timeout,   same, Action::expire_exchange,  Close::head_timeout, slots | memory},
    {upstream,        nullptr,            same, Action::expire_exchange,  Close::completed,    0, 0s},
    {half_closed,     nullptr,            same, Action::reset_stream,     Close::client_closed, 0, http::half_closed_timeout},
    {throttled,       nullptr,            same, Action::none,             Close::completed,    0, 0s},
    {discarding_body, &S::linger_timeout, same, Action::reset_stream,     Close::completed,    slots},
  });
  // clang-format on
}();

static_assert(std::ranges::all_of(state_table, [](const StateRow& row) {
  return &row == &state_table[static_cast<std::size_t>(row.reason)];
}));

const StateRow& get_state_row(WaitReason reason) {
  return state_table[static_cast<std::size_t>(reason)];
}

void expire_stream(Block& block, http::Stream& stream, const Timeouts& timeouts) {
  const StateRow& row = get_state_row(stream.wait.reason);
  if (row.close_reason == CloseReason::disk_timeout) {
    static telemetry::LogRateLimiter log_limiter(1);
    telemetry::log_rate_limited(log_limiter, "reading {} timed out after {:g}s (timeouts.disk)",
                                stream.path,
                                to_seconds(timeouts.get_deadline(stream.wait) - stream.wait.since));
  }
  if (row.action == TimeoutAction::expire_exchange) {
    stream.exchange->expire();
  } else if (row.action == TimeoutAction::respond_504) {
    handlers::set_local_response(stream, http::Status::gateway_timeout);
  } else if (row.action != TimeoutAction::none) {
    block.get_codec().reset_stream(block, stream, row.close_reason);
  }
}

void reject_incomplete_request(Block& block) {
  http::Stream* stream = block.get_codec().open_incomplete_request(block);
  if (stream == nullptr) return;
  const http::Status rejection = block.connection->rejection;
  stream->client = block.connection->peer;
  stream->start_time = block.now;
  handlers::set_local_response(
      *stream, rejection != http::Status::ok ? rejection : http::Status::request_timeout);
}

// Without this, a rejected client could keep its connection by sending nothing, or many requests.
void set_own_wait(Connection& connection, WaitReason reason, bool has_progress, Instant now) {
  if (connection.rejection != http::Status::ok) [[unlikely]] {
    if (connection.wait.reason != WaitReason::over_limit)
      connection.wait = {WaitReason::over_limit, now};
  } else if (reason != connection.wait.reason || has_progress) {
    connection.wait = {reason, now};
  }
}

// While the codec reads no input, the close of a client whose request is forwarded shows only as an
// event. An event is a hint, so this asks the kernel. Returns false if the client is gone.
bool check_client_presence(Block& block) {
  Connection& connection = *block.connection;
  const os::Events events = os::poll_events(connection.socket);
  connection.ownership.clear_events(os::peer_closed | os::hung_up);
  connection.ownership.add_events(events);
  if ((events & os::hung_up) != 0) return false;
  if ((events & os::peer_closed) == 0) return true;
  connection.is_half_closed = true;
  for (http::Stream& stream : block.streams) {
    if (stream.probe == http::Stream::Probe::none) stream.probe = http::Stream::Probe::due;
    stream.is_client_closing =
        stream.state >= http::Stream::State::response_ready && !stream.is_tunnel;
  }
  return true;
}

// Returns true if the block has an exchange.
bool update_exchange_waits(Block& block) {
  bool has_exchange = false;
  block.for_each_exchange([&](http::Stream& stream) {
    has_exchange = true;
    stream.exchange->prepare_to_wait();
    if (const auto wait = stream.exchange->get_wait_state()) stream.wait = *wait;
    if (stream.exchange->is_runnable()) block.connection->ownership.add_events(woken);
  });
  return has_exchange;
}

}  // namespace

Instant Timeouts::get_deadline(http::WaitState wait) const {
  const StateRow& row = get_state_row(wait.reason);
  Duration timeout = row.timeout != nullptr ? settings_.*row.timeout : row.fixed_timeout;
  if (is_draining_) timeout = std::min(timeout, row.drain_timeout);
  return timeout == Duration::max() ? Instant::max() : wait.since + timeout;
}

bool is_evictable(WaitReason reason, Resource resource) {
  return (get_state_row(reason).evictable_for & static_cast<unsigned>(resource)) != 0;
}

Outcome get_first_outcome(Block& block) {
  const Connection& connection = *block.connection;
  if (connection.ownership.has_events(connection.awaited_events &
                                      (os::peer_closed | os::hung_up)) &&
      !check_client_presence(block)) [[unlikely]] {
    return block.abort_connection(CloseReason::client_closed);
  }
  if (connection.is_handshaking()) return Outcome::finished;  // it was woken to check its deadline
  if (connection.has_buffered_input) return Outcome::received;
  return connection.ownership.has_events(connection.awaited_events & os::readable)
             ? Outcome::readable
             : block.get_next_outcome();
}

Outcome expire_waits(Block& block, const Timeouts& timeouts) {
  Connection& connection = *block.connection;
  const auto has_expired = [&](http::WaitState wait) {
    return timeouts.get_deadline(wait) <= block.now;
  };
  if (has_expired(connection.wait)) {
    const StateRow& row = get_state_row(connection.wait.reason);
    const bool is_drained = row.reason == WaitReason::idle && timeouts.is_draining();
    const CloseReason reason = is_drained ? CloseReason::drained
                               : block.is_finished && row.action != TimeoutAction::close
                                   ? CloseReason::completed
                                   : row.close_reason;
    if (row.action == TimeoutAction::close || connection.is_handshaking())
      return block.abort_connection(reason);
    if (row.action == TimeoutAction::reject_request && !block.is_finished)
      reject_incomplete_request(block);
    block.close_reason = reason;
    block.get_codec().close_gracefully(block);
    return Outcome::response_ready;
  }
  for (http::Stream& stream : block.streams) {
    if (has_expired(stream.wait)) expire_stream(block, stream, timeouts);
  }
  return block.close_reason ? Outcome::finished : block.get_next_outcome();
}

// A wait keeps its start unless the pass sent part of a response. So a client cannot extend its
// deadline by sending a head one byte at a time, or by sending pings.
http::WaitState enter_next_state(Block& block, const Timeouts& timeouts, Instant now) {
  Connection& connection = *block.connection;
  if (connection.is_handshaking()) [[unlikely]] {
    enter_handshake_state(connection, !block.pending_output.empty(), now);
    return connection.wait;
  }

  // The waits are read first: a job that completes after this has also woken the connection.
  block.now = now;
  WaitReason reason =
      block.is_finished ? WaitReason::lingering : block.get_codec().update_wait_states(block);
  const bool has_output = block.has_output();
  const bool wants_input =
      block.streams.empty() ? block.pending_output.empty() : block.get_codec().wants_input(block);
  const tls::TlsSession* tls = connection.get_tls();
  connection.is_codec_finished = block.is_finished;
  connection.has_buffered_input =
      wants_input && !block.is_finished &&
      (block.input.has_unscanned_bytes() || (tls != nullptr && tls->has_input()));
  connection.awaited_events =
      (wants_input && !(block.is_finished && has_output) ? os::readable : 0) |
      (has_output ? os::writable : 0);
  const bool awaits_fill = !block.streams.empty() && block.streams.front().awaits_fill;
  if ((update_exchange_waits(block) || awaits_fill) && !wants_input && !block.is_output_closed &&
      !connection.has_no_client)
    connection.awaited_events |= connection.is_half_closed ? os::hung_up : os::peer_closed;

  if (has_output) {
    reason = WaitReason::socket_write;
  } else if (reason == WaitReason::idle && connection.wait.reason == WaitReason::request_head &&
             !block.has_progress) {
    reason = WaitReason::request_head;  // a new connection has sent nothing yet
  }
  set_own_wait(connection, reason, block.has_progress, now);

  http::WaitState earliest = connection.wait;
  for (const http::Stream& stream : block.streams) {
    if (timeouts.get_deadline(stream.wait) < timeouts.get_deadline(earliest))
      earliest = stream.wait;
  }
  return earliest;
}

// The handshake's deadline runs from the accept.
void enter_handshake_state(Connection& connection, bool has_pending_output, Instant now) {
  const bool is_handshaking = connection.is_handshaking();
  connection.has_buffered_input = connection.get_tls()->has_input();
  connection.awaited_events = has_pending_output ? os::writable : os::readable;
  if (is_handshaking) {
    set_own_wait(connection, WaitReason::handshake, false, connection.wait.since);
  } else {
    connection.wait = {WaitReason::idle, now};
  }
}

}  // namespace prws::server
