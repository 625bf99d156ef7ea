// Opens, wakes and dispatches connections. src/server/connection_finalizer.cpp ends their passes.

#include "prws/server/connection_manager.hpp"

#include "prws/http/forwarded.hpp"
#include "prws/os/epoll.hpp"
#include "prws/os/file.hpp"

namespace prws::server {
namespace {

// OpenSSL's state during a handshake, and afterwards with its buffers released.
constexpr std::size_t tls_handshake_memory = 68 << 10;
constexpr std::size_t tls_session_memory = 20 << 10;

}  // namespace

ConnectionManager::ConnectionManager(Dependencies dependencies)
    : dependencies_(std::move(dependencies)),
      overload_manager_(*this),
      table_(dependencies_.max_descriptors),
      shards_(dependencies_.create_poller,
              {dependencies_.settings->mechanism, dependencies_.settings->io_uring,
               [] { telemetry::count(telemetry::Counter::signal_overflows); }}),
      upstreams_({shards_, dependencies_.timers, dependencies_.max_descriptors,
                  [this](http::ConnectionId id) {
                    wake_connections({&id, 1});
                  },
                  [this](upstream::MonitorJob& job) { submit_task(job, Outcome::needs_monitor); }}),
      spool_store_{{}, [this](auto job) { submit_task(*job.release(), Outcome::needs_disk); }},
      saved_states_(overload_manager_.connection_memory),
      timeout_scanner_(*this, dependencies_.settings, dependencies_.timers),
      blocks_([this] { return std::make_unique<Block>(overload_manager_.connection_memory); }) {
  queued_.reserve(256);
  overload_manager_.apply_settings(*dependencies_.settings.get_snapshot());
}

void ConnectionManager::submit_task(engine::Task& task, Outcome outcome) const {
  task.outcome = outcome;
  dependencies_.submit_tasks(engine::Batch(task));
}

// With new timeouts, a different stream of a connection may have the earliest deadline.
void ConnectionManager::apply_settings(Instant now) {
  const config::SettingsSnapshot settings = dependencies_.settings.get_snapshot();
  overload_manager_.apply_settings(*settings);
  spool_store_.disk_budget.set_limit(settings->spool_bytes);
  wake_connections_if([](const Connection& connection) {
    const http::WaitReason reason = connection.get_earliest_wait().reason;
    return reason != http::WaitReason::idle && reason != http::WaitReason::closed;
  });
  timeout_scanner_.schedule_scan(now);
}

Connection* ConnectionManager::open_connection(int socket, const net::IpAddress& peer,
                                               Instant now) {
  if (!table_.can_store(socket)) {
    const os::Descriptor closed(socket);
    return nullptr;
  }
  const config::SettingsSnapshot settings = dependencies_.settings.get_snapshot();
  Connection& connection = table_[socket];
  connection.ownership.mark_open((settings->eager_read ? os::readable : 0) |
                                 (settings->eager_write ? os::writable : 0));
  PRWS_ASSERT(connection.wait.reason == http::WaitReason::closed);
  static_cast<ConnectionState&>(connection) = {.awaited_events = os::readable,
                                               .registration = {next_shard_selector_++},
                                               .peer = peer,
                                               .wait = {http::WaitReason::request_head, now}};
  connection.socket = socket;
  connection.codec = &codec::get_default_codec();
  connection.set_earliest_wait(connection.wait);
  ++open_count_;
  return &connection;
}

// A connection is identified by its descriptor, so it gets one that is never read or written.
std::optional<http::ConnectionId> ConnectionManager::open_fill_connection(
    std::unique_ptr<codec::ServerCodec> codec, Instant now) {
  os::Descriptor placeholder = os::open_placeholder();
  if (!placeholder || !table_.can_store(placeholder.get())) return std::nullopt;
  Connection& connection = table_[placeholder.get()];
  connection.ownership.mark_open(os::writable);
  PRWS_ASSERT(connection.wait.reason == http::WaitReason::closed);
  static_cast<ConnectionState&>(connection) = {.needs_protocol_detection = false,
                                               .has_buffered_input = true,
                                               .has_no_client = true,
                                               .peer = {},
                                               .wait = {http::WaitReason::none, now}};
  const http::ConnectionId id = placeholder.release();
  connection.socket = id;
  connection.session = std::make_unique<ProtocolSession>();
  connection.session->codec = std::move(codec);
  connection.codec = connection.session->codec.get();
  connection.set_earliest_wait(connection.wait);
  ++fill_count_;
  queue_connections(engine::Batch(connection));
  return id;
}

void ConnectionManager::check_client_limit(Connection& connection) {
  const config::SettingsSnapshot settings = dependencies_.settings.get_snapshot();
  if (settings->client_connections == 0 || connection.rejection != http::Status::ok ||
      net::is_in_networks(connection.peer, settings->trusted_proxies)) {
    return;
  }
  connection.is_in_client_count =
      client_limiter_.try_increment(connection.peer, settings->client_connections);
  if (!connection.is_in_client_count) connection.rejection = http::Status::too_many_requests;
}

bool ConnectionManager::reserve_session_memory(Connection& connection, std::size_t size,
                                               Instant now) {
  if (!connection.session) connection.session = std::make_unique<ProtocolSession>();
  return overload_manager_.reserve_session_memory(connection.session->memory, size, now);
}

bool ConnectionManager::start_tls(Connection& connection, std::string_view first_bytes,
                                  Instant now) {
  if (!reserve_session_memory(connection, tls_handshake_memory, now)) return false;
  connection.session->tls = std::make_unique<tls::TlsSession>(first_bytes);
  connection.has_pending_hello = true;
  ++overload_manager_.pending_hello_count;
  return true;
}

bool ConnectionManager::start_protocol(Connection& connection, codec::Protocol protocol,
                                       Instant now) {
  const std::size_t size =
      protocol.memory_usage + (connection.get_tls() != nullptr ? tls_session_memory : 0);
  if (size > 0 && !reserve_session_memory(connection, size, now)) return false;
  if (protocol.create_codec == nullptr) return true;
  connection.session->codec = protocol.create_codec();
  connection.codec = connection.session->codec.get();
  connection.wait = {http::WaitReason::idle, now};
  return true;
}

void ConnectionManager::wake_connections(std::span<const http::ConnectionId> ids) {
  engine::Batch owned;
  for (const http::ConnectionId id : ids) {
    if (Connection* connection = signal_connection(id, woken)) owned.push(*connection);
  }
  queue_connections(std::move(owned));
}

void ConnectionManager::wake_connections_if(
    const std::function<bool(const Connection&)>& predicate) {
  engine::Batch owned;
  table_.for_each([&](Connection& connection) {
    if (predicate(connection) && connection.ownership.signal(woken)) owned.push(connection);
  });
  queue_connections(std::move(owned));
}

void ConnectionManager::queue_connections(engine::Batch connections) {
  if (connections.empty()) return;
  while (!connections.empty()) queued_.push(connections.split(engine::max_batch_size), {});
  dependencies_.wake_reader();
}

engine::Batch ConnectionManager::take_queued_connections() {
  if (!has_queued_connections()) return {};
  engine::Batch connections = queued_.pop(engine::max_batch_size, {}).batch;
  if (queued_.get_depth() > 0) dependencies_.wake_reader();
  return connections;
}

engine::Batch ConnectionManager::dispatch_connections(engine::Batch connections, Instant now) {
  engine::Batch handshakes;
  engine::Batch others;
  while (!connections.empty()) {
    auto& connection = connections.pop<Connection>();
    if (connection.ownership.has_events(woken)) [[unlikely]]
      check_deadline(connection, now);
    if (connection.is_handshaking() && !connection.ownership.has_events(woken | evicted)) {
      connection.outcome = Outcome::needs_handshake;
      shards_.watch_socket(connection.socket, connection.registration,
                           0);  // it may wait long in that stage's pool
      handshakes.push(connection);
    } else {
      others.push(connection);
    }
  }
  if (others.empty()) return handshakes;

  engine::Batch blocks = blocks_.acquire(others.size());
  for (Block& block : blocks.as_range<Block>()) {
    block.connection = &others.pop<Connection>();
    block.now = now;
    block.outcome = start_pass(block);
  }
  queue_connections(std::move(others));
  blocks.append(std::move(handshakes));
  return blocks;
}

// A deadline can pass while the awaited event has not been delivered, as after SIGSTOP. So an
// overdue connection first gets one normal pass, with the socket's present state. `woken` stays set
// only if the timeout must now apply.
void ConnectionManager::check_deadline(Connection& connection, Instant now) {
  const config::SettingsSnapshot settings = dependencies_.settings.get_snapshot();
  if (now >= Timeouts(*settings, is_draining_).get_deadline(connection.get_earliest_wait())) {
    if (connection.is_overdue) return;
    connection.is_overdue = true;
    connection.ownership.add_events(os::poll_events(connection.socket));
    connection.check_send_progress(settings->send_timeout, now);
  }
  connection.ownership.clear_events(woken);
}

Outcome ConnectionManager::start_pass(Block& block) {
  Connection& connection = *block.connection;
  block.connection_id = connection.socket;
  block.is_finished = connection.is_codec_finished;
  SavedStateStore::restore(block);
  if (is_draining_) [[unlikely]]
    connection.codec->start_shutdown(block);
  if (!connection.ownership.has_events(woken | evicted)) [[likely]]
    return get_first_outcome(block);

  const bool must_close = connection.ownership.has_events(evicted) &&
                          overload_manager_.confirm_eviction(connection, block.now);
  const bool must_expire = connection.ownership.has_events(woken);
  connection.ownership.clear_events(woken | evicted);
  if (must_close) return block.abort_connection(telemetry::CloseReason::evicted);
  if (!must_expire) return get_first_outcome(block);
  const config::SettingsSnapshot settings = dependencies_.settings.get_snapshot();
  const Outcome outcome = expire_waits(block, Timeouts(*settings, is_draining_));
  return connection.is_handshaking() ? Outcome::finished : outcome;
}

void ConnectionManager::start_draining(Instant now) {
  is_draining_ = true;
  wake_connections_if(
      [](const Connection&) { return true; });  // so that codecs can tell their clients
  timeout_scanner_.schedule_scan(now);
}

}  // namespace prws::server
