// The background work of a group: DNS lookups, loading the CA file, health checks and retiring idle
// connections. Whatever may block is a job for the monitor stage, and runs without the mutex.

#include <poll.h>

#include "prws/net/socket.hpp"
#include "prws/os/epoll.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/upstream/group.hpp"

namespace prws::upstream {
namespace {

constexpr Duration health_check_timeout = 5s;

class StatusRecorder final : public codec::ResponseSink {
 public:
  void on_head(const codec::UpstreamHead& head) override { status = head.status; }
  void on_body(std::string_view /*bytes*/) override {}
  void on_error_output(std::string_view /*text*/) override {}

  http::Status status{};
};

// Sends `request`, and reads the head of the response. `wait_for` blocks until the socket may have
// the given events, and returns false at the timeout.
std::optional<Failure> fetch_status(Connection& connection, codec::ClientCodec& codec,
                                    SendBuffer request, auto wait_for) {
  using enum telemetry::UpstreamError;
  for (;;) {
    if (std::optional<Failure> failure = connection.advance_connect()) return failure;
    if (connection.is_established()) break;
    if (!wait_for(connection.get_connect_interest())) return Failure{connect_timeout, "timed out"};
  }
  StatusRecorder recorder;
  std::array<char, 4096> buffer;
  while (recorder.status < http::Status::ok) {
    const bool is_sending = connection.has_unsent_bytes(request);
    if (!wait_for(is_sending ? os::writable : os::readable))
      return Failure{response_timeout, "timed out"};
    if (is_sending) {
      const std::span<char> bytes = connection.prepare_send(request);
      if (connection.commit_send(
              request, net::send_bytes(connection.get_socket(), {bytes.data(), bytes.size()})))
        continue;
    }
    const Connection::Received received =
        connection.commit_receive(buffer, net::receive_bytes(connection.get_socket(), buffer));
    if (codec.decode_response(received.bytes, recorder) == codec::DecodeStatus::invalid)
      return Failure{invalid_response, std::string(codec.get_error())};
    if (received.is_closed && recorder.status < http::Status::ok)
      return Failure{connection_closed, "no response"};
  }
  if (!http::is_error(recorder.status)) return std::nullopt;
  return Failure{invalid_response, fmt::format("status {}", http::to_code(recorder.status))};
}

}  // namespace

void Group::submit_job(std::function<void()> run) {
  auto job = std::make_unique<MonitorJob>();
  job->run = [group = shared_from_this(), function = std::move(run)] { function(); };
  context.submit_job(*job.release());
}

// A reload also reads the CA file again.
void Group::set_configured(bool is_configured) {
  const std::lock_guard lock(mutex_);
  is_configured_ = is_configured;
  if (!is_configured) {
    for (const std::shared_ptr<Server>& server : servers_) server->close_idle_connections();
    return;
  }
  must_load_tls_context_ = has_tls_;
  if (needs_dns_ || has_tls_) request_refresh({}, Clock::now());
  if (!options.health_path.empty()) context.maintenance_timer.schedule_by(Clock::now());
}

Instant Group::run_maintenance(Instant now) {
  const std::lock_guard lock(mutex_);
  const bool checks_health = is_configured_ && is_ready_ && !options.health_path.empty();
  Instant next_time = Instant::max();
  if (checks_health && needs_dns_) {
    request_refresh(std::max<Duration>(options.health_interval, 1s), now);
    next_time = now + options.health_interval;
  }
  for (const std::shared_ptr<Server>& server : servers_) {
    next_time = std::min(next_time, server->retire_idle_connections(now));
    if (!checks_health || (server->url.is_tls && !tls_context_)) continue;
    if (now >= server->next_health_check) {
      server->next_health_check = Instant::max();
      submit_job([this, server] {
        const std::optional<Failure> failure = check_health(*server);
        const std::lock_guard job_lock(mutex_);
        if (!context.is_stopping) server->record_health_check(failure);
        server->next_health_check = Clock::now() + options.health_interval;
        context.maintenance_timer.schedule_by(server->next_health_check);
      });
    }
    next_time = std::min(next_time, server->next_health_check);
  }
  return next_time;
}

// The caller holds the mutex.
void Group::request_refresh(Duration min_age, Instant now) {
  if (is_refreshing_ || (is_ready_ && now - last_refresh_time_ < min_age)) return;
  is_refreshing_ = true;
  submit_job([this] { refresh(); });
}

// A name keeps its last addresses while lookups fail.
void Group::refresh() {
  load_tls_context();
  for (Target& target : targets_) {
    if (!target.needs_dns) continue;
    try {
      const std::vector<net::IpAddress> addresses = net::resolve_host(target.url->host);
      const std::lock_guard lock(mutex_);
      update_servers(target, addresses);
    } catch (const std::runtime_error& error) {
      const std::lock_guard lock(mutex_);
      if (std::exchange(target.dns_error, error.what()).empty())
        telemetry::log(telemetry::Level::warning, "upstream {}: {}", target.url->text,
                       error.what());
    }
  }
  const std::lock_guard lock(mutex_);
  is_ready_ = true;
  is_refreshing_ = false;
  last_refresh_time_ = Clock::now();
  grant_queued_permits();
  if (!options.health_path.empty()) context.maintenance_timer.schedule_by(last_refresh_time_);
}

void Group::load_tls_context() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(must_load_tls_context_, false)) return;
  lock.unlock();
  try {
    auto loaded = std::make_shared<const tls::ClientContext>(options.ca_file);
    lock.lock();
    tls_context_ = std::move(loaded);
  } catch (const std::runtime_error& error) {
    lock.lock();
    must_load_tls_context_ = true;
    if (std::exchange(tls_error_, error.what()) != error.what())
      telemetry::log(telemetry::Level::error, "upstream.ca_file: {}", tls_error_);
  }
}

void Group::update_servers(Target& target, const std::vector<net::IpAddress>& addresses) {
  target.dns_error.clear();
  std::vector<net::IpAddress> new_addresses = addresses;
  std::erase_if(servers_, [&](const std::shared_ptr<Server>& server) {
    const bool is_removed =
        server->url.text == target.url->text && std::erase(new_addresses, server->address.ip) == 0;
    if (is_removed) server->close_idle_connections();
    return is_removed;
  });
  for (const net::IpAddress& ip : new_addresses)
    servers_.push_back(std::make_shared<Server>(*target.url, net::Address{ip, target.url->port}));
}

std::optional<Failure> Group::check_health(const Server& server) const {
  const std::unique_ptr<Connection> connection = open_connection(server, nullptr);
  if (!connection)
    return Failure{telemetry::UpstreamError::connect_failed, os::describe_errno(errno)};

  std::map<std::string, std::string> values = options.health_headers;
  values.try_emplace("Host",
                     options.server_name.empty() ? server.url.authority : options.server_name);
  values.try_emplace("User-Agent", "prws-health-check");
  std::string headers = "Connection: close\r\n";
  for (const auto& [name, value] : values) {
    if (!value.empty()) http::append_header(headers, name, value);
  }
  const std::unique_ptr<codec::ClientCodec> codec = create_codec();
  const std::string& path = options.health_path;
  SendBuffer request;
  codec->encode_head(
      {.method = "GET",
       .target = path,
       .header_lines = headers,
       .variables = {{"REQUEST_URI", path}, {"SCRIPT_NAME", path}, {"SCRIPT_FILENAME", path}}},
      request.bytes);
  codec->encode_end(request.bytes);

  // It polls in short steps, so that it does not delay a stop.
  const Instant deadline = Clock::now() + health_check_timeout;
  return fetch_status(*connection, *codec, std::move(request), [&](os::Events interest) {
    pollfd entry{connection->get_socket(), static_cast<short>(os::to_kernel_events(interest)), 0};
    ::poll(&entry, 1, 50);
    return !context.is_stopping && Clock::now() < deadline;
  });
}

}  // namespace prws::upstream
