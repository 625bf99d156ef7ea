// Accepts connections, and starts the first pass of each. At connections.max it first closes idle
// connections, then accepts new ones to send them a 503, and only then leaves them in the queue.

#include <deque>

#include "prws/net/socket.hpp"
#include "prws/os/epoll.hpp"
#include "prws/os/reserved_descriptors.hpp"
#include "prws/server/listen_backlog.hpp"
#include "prws/stages/stages.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::stages {
namespace {

// How many connections beyond connections.max may be open while they get their 503.
constexpr std::size_t max_rejected_connections = 64;

// Further TLS clients stay in the kernel's queue, whose delay is bounded.
constexpr std::size_t max_hellos_per_thread = 64;

constexpr unsigned accepts_per_backlog_check = 64;
constexpr Duration accept_pause = 10ms;
constexpr std::string_view connection_limit_message = "connections.max is reached";

struct ListenerState : Listener {
  ListenerState(const Listener& listener, unsigned length)
      : Listener(listener), backlog(socket, length) {}
  server::ListenBacklogController backlog;
};

struct AcceptNotification : engine::Notification {
  AcceptNotification() : Notification(Outcome::listener_ready) {}
  std::atomic<std::uint64_t> ready_listeners = 0;  // a bit for each
  static_assert(config::max_listeners <= 64);
};

class ListenerEventSource final : public engine::EventSource {
 public:
  explicit ListenerEventSource(std::deque<ListenerState>& listeners)
      : listeners_(listeners), is_watched_(listeners.size()) {}

  void wait(bool may_sleep) override {
    Duration timeout = may_sleep ? os::no_timeout : Duration();
    for (std::size_t i = 0; i < listeners_.size(); ++i) {
      const Instant pause_end = listeners_[i].backlog.get_pause_end();
      const Duration pause = pause_end == Instant() ? Duration() : pause_end - Clock::now();
      set_watched(i, pause <= Duration());
      if (!is_watched_[i]) timeout = std::min(timeout, pause > Duration() ? pause : accept_pause);
    }
    for (const os::Readiness& ready : epoll_.wait(timeout)) {
      for (std::size_t i = 0; i < listeners_.size(); ++i) {
        if (listeners_[i].socket == ready.fd) ready_listeners_ |= std::uint64_t{1} << i;
      }
    }
  }

  engine::Batch collect_tasks(Instant /*now*/) override {
    if (ready_listeners_ == 0) return {};
    notification_.ready_listeners |= std::exchange(ready_listeners_, 0);
    return notification_.try_schedule();
  }

  void interrupt() override { epoll_.interrupt(); }

  // Another process may continue to use the listeners.
  void on_thread_exit() override {
    for (std::size_t i = 0; i < listeners_.size(); ++i) {
      set_watched(i, false);
      listeners_[i].backlog.restore_backlog(Instant::max());
    }
  }

 private:
  void set_watched(std::size_t index, bool is_watched) {
    if (is_watched_[index] == is_watched) return;
    const int socket = listeners_[index].socket;
    if (!is_watched) epoll_.remove(socket);
    is_watched_[index] = is_watched && epoll_.add(socket, os::Epoll::exclusive_input);
  }

  std::deque<ListenerState>& listeners_;
  std::vector<bool> is_watched_;
  os::Epoll epoll_;
  std::uint64_t ready_listeners_ = 0;
  AcceptNotification notification_;
};

class AcceptStage final : public EventDrivenStage {
 public:
  AcceptStage(Context context, const std::vector<Listener>& listeners)
      : settings_(context.settings),
        connections_(context.connections),
        overload_(connections_.get_overload_manager()) {
    for (const Listener& listener : listeners)
      listeners_.emplace_back(listener, settings_->accept_backlog);
  }

  std::unique_ptr<engine::EventSource> create_event_source(unsigned /*worker*/) override {
    return std::make_unique<ListenerEventSource>(listeners_);
  }

  // It tries every listener for `connection_closed`, and for an empty batch.
  void run(engine::Batch& batch, Instant now) override {
    std::uint64_t ready = batch.empty() ? UINT64_MAX : 0;
    while (!batch.empty()) {
      auto& notification = batch.pop<engine::Notification>();
      notification.clear_pending();
      ready |= notification.outcome == Outcome::listener_ready
                   ? static_cast<AcceptNotification&>(notification).ready_listeners.exchange(0)
                   : UINT64_MAX;
    }
    reserved_descriptors_.refill();
    const config::SettingsSnapshot settings = settings_.get_snapshot();
    engine::Batch accepted;
    for (std::size_t i = 0; i < listeners_.size(); ++i) {
      if ((ready >> i & 1) != 0) accept_connections(listeners_[i], *settings, accepted, now);
    }
    batch = connections_.dispatch_connections(std::move(accepted), now);
  }

 private:
  void accept_connections(ListenerState& listener, const config::Settings& settings,
                          engine::Batch& accepted, Instant now) {
    listener.backlog.restore_backlog(now);
    const unsigned handshake_threads = settings.stages[config::get_stage_id("handshake")].threads;
    if (listener.tls &&
        overload_.pending_hello_count >= max_hellos_per_thread * handshake_threads &&
        !connections_.is_draining()) {
      return listener.backlog.pause_until(now + accept_pause / 4);
    }
    // Open connections have priority. This batch is still accepted, so that new ones do not starve.
    if (overload_.queue_delay.is_overloaded(now))
      listener.backlog.pause_until(now + settings.accept_wait);
    const std::size_t upstream_count = std::min<std::size_t>(
        connections_.get_upstreams().get_open_count() + connections_.get_fill_count(),
        settings.max_sockets / 2);
    const std::size_t max_connections =
        std::min<std::size_t>(settings.max_connections, settings.max_sockets - upstream_count);
    for (unsigned count = 1;; ++count) {
      server::Connection* connection = accept_connection(listener, max_connections, now);
      if (connection == nullptr) return;
      accepted.push(*connection);
      const bool is_last = count == settings.accept_limit;
      if (is_last || count % accepts_per_backlog_check == 0) {
        listener.backlog.adjust_backlog((count - 1) % accepts_per_backlog_check + 1,
                                        connection->socket, settings.accept_wait, now);
      }
      if (is_last) return;
    }
  }

  server::Connection* accept_connection(ListenerState& listener, std::size_t max_connections,
                                        Instant now) {
    // accept reports EMFILE even for an empty queue, which is no reason to evict a connection.
    if (connections_.get_open_count() >= max_connections + max_rejected_connections) {
      if (!has_queued_connection(listener)) return nullptr;
      if (!overload_.evict_idle_connections(now))
        return pause_listener(listener, connection_limit_message, now);
    }
    net::IpAddress peer;
    int socket = net::accept_connection(listener.socket, peer);
    if (os::is_resource_exhaustion(-socket) && !has_queued_connection(listener)) return nullptr;
    if (os::is_resource_exhaustion(-socket) && overload_.evict_idle_connections(now)) {
      socket = net::accept_connection(listener.socket, peer);
    }
    std::string rejection_reason;
    if (os::is_resource_exhaustion(-socket)) {
      rejection_reason = os::describe_errno(-socket);
      if (!reserved_descriptors_.release_one())
        return pause_listener(listener, rejection_reason, now);
      socket = net::accept_connection(listener.socket, peer);
    } else if (socket >= 0 && connections_.get_open_count() >= max_connections &&
               !overload_.evict_idle_connections(now)) {
      rejection_reason = connection_limit_message;
    }
    server::Connection* connection =
        socket >= 0 ? connections_.open_connection(socket, peer, now) : nullptr;
    if (connection != nullptr) initialize_connection(*connection, listener, rejection_reason);
    return connection;
  }

  void initialize_connection(server::Connection& connection, const Listener& listener,
                             std::string_view rejection_reason) {
    connection.expects_proxy_header = listener.proxy_protocol;
    connection.expects_tls = listener.tls;
    if (!rejection_reason.empty()) {
      connection.rejection = http::Status::unavailable;
      telemetry::log_rate_limited(rejection_log_limiter_, "new connections get a 503: {}",
                                  rejection_reason);
    }
    telemetry::count(rejection_reason.empty() ? telemetry::Counter::connections_accepted
                                              : telemetry::Counter::connections_refused);
    if (!listener.proxy_protocol) connections_.check_client_limit(connection);
  }

  std::nullptr_t pause_listener(ListenerState& listener, std::string_view reason, Instant now) {
    listener.backlog.pause_until(now + accept_pause);
    telemetry::log_rate_limited(pause_log_limiter_, "new connections have to wait: {}", reason);
    return nullptr;
  }

  const config::SettingsStore& settings_;
  server::ConnectionManager& connections_;
  server::OverloadManager& overload_;
  std::deque<ListenerState> listeners_;
  os::ReservedDescriptors reserved_descriptors_{8};
  telemetry::LogRateLimiter pause_log_limiter_{1};
  telemetry::LogRateLimiter rejection_log_limiter_{1};
};

}  // namespace

bool has_queued_connection(const Listener& listener) {
  return (os::poll_events(listener.socket) & os::readable) != 0;
}

std::unique_ptr<EventDrivenStage> create_accept_stage(Context context,
                                                      const std::vector<Listener>& listeners) {
  return std::make_unique<AcceptStage>(context, listeners);
}

}  // namespace prws::stages
