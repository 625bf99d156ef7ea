#include "prws/upstream/group.hpp"

namespace prws::upstream {
namespace {

using telemetry::UpstreamError;

// The age of a DNS answer at which a request starts a new lookup, and at which a failure does.
constexpr Duration dns_refresh_interval = 3s;
constexpr Duration dns_retry_interval = 250ms;

}  // namespace

Group::Group(routing::UpstreamGroupOptions group_options, GroupContext& group_context)
    : options(std::move(group_options)), context(group_context) {
  for (const routing::UpstreamUrl& url : options.urls) {
    const auto ip = url.unix_path.empty() ? net::IpAddress::parse(url.host) : net::IpAddress();
    targets_.push_back({&url, !ip});
    if (ip) servers_.push_back(std::make_shared<Server>(url, net::Address{*ip, url.port}));
    needs_dns_ |= !ip;
    has_tls_ |= url.is_tls;
  }
  is_ready_ = !has_tls_ && !servers_.empty();
}

void Group::acquire_permit(Permit& permit) {
  const std::lock_guard lock(mutex_);
  if (can_grant_permit()) {
    ++granted_count_;
    permit.state.store(Permit::State::granted, std::memory_order_relaxed);
  } else if (queue_.size() < options.max_queue + (is_ready_ ? 0 : options.max_requests)) {
    queue_.push_back(permit);
    permit.state = Permit::State::queued;
  }
}

void Group::release_permit(Permit& permit) {
  const std::lock_guard lock(mutex_);
  if (permit.state == Permit::State::queued) queue_.erase(queue_.iterator_to(permit));
  if (permit.state == Permit::State::granted) --granted_count_;
  permit.state.store(Permit::State::none, std::memory_order_relaxed);
  grant_queued_permits();
}

void Group::grant_queued_permits() {
  while (!queue_.empty() && can_grant_permit()) {
    Permit& permit = queue_.front();
    queue_.pop_front();
    ++granted_count_;
    permit.state = Permit::State::granted;
    context.wake_connection(permit.connection);
  }
}

// If every server is down, it selects the one whose last failure is oldest.
std::variant<Group::Selection, Failure> Group::select_server(const Request& request) {
  const std::lock_guard lock(mutex_);
  const auto get_rank = [&](const Server& server) {
    return server.is_up(request.now) ? std::pair(Instant::min(), server.active_count)
                                     : std::pair(server.get_last_failure_time(), std::size_t());
  };
  std::optional<std::size_t> best;
  for (std::size_t i = 0, index = next_server_index_; i < servers_.size(); ++i, ++index) {
    if (index >= servers_.size()) index = 0;
    const Server& server = *servers_[index];
    if (server.is_listed_in(request.disabled) ||
        std::ranges::count(request.excluded, &server) > 0 || (server.url.is_tls && !tls_context_)) {
      continue;
    }
    if (!best || get_rank(server) < get_rank(*servers_[*best])) best = index;
  }
  if (needs_dns_ || must_load_tls_context_)
    request_refresh(best ? dns_refresh_interval : dns_retry_interval, request.now);
  if (!best) return describe_missing_server(request);

  next_server_index_ = *best + 1;
  const std::shared_ptr<Server>& server = servers_[*best];
  server->record_request(request.now);
  return Selection{server, server->take_idle_connection(request.max_idle_time, request.now)};
}

Failure Group::describe_missing_server(const Request& request) const {
  if (has_tls_ && !tls_context_) return {UpstreamError::tls_failed, tls_error_};
  for (const Target& target : targets_) {
    if (!target.dns_error.empty() && std::ranges::count(request.disabled, target.url->text) == 0)
      return {UpstreamError::dns_failed, target.dns_error};
  }
  return {UpstreamError::no_server, "every server is in upstream.disabled"};
}

void Group::record_response(Server& server, unsigned status_code, Duration latency) {
  const std::lock_guard lock(mutex_);
  server.record_response(status_code, latency);
}

void Group::record_failure(Server& server, const Failure& failure, Instant now) {
  const std::lock_guard lock(mutex_);
  server.record_failure(failure, now);
  if (needs_dns_) request_refresh(dns_retry_interval, now);
}

void Group::release_server(Server& server, std::unique_ptr<Connection> connection, Instant now) {
  const std::lock_guard lock(mutex_);
  --server.active_count;
  if (!connection || !is_configured_) return;
  server.add_idle_connection(std::move(connection), now);
  context.maintenance_timer.schedule_by(now + Server::max_idle_time);
}

std::unique_ptr<Connection> Group::open_connection(const Server& server,
                                                   SocketWatcher* watcher) const {
  errno = EMFILE;
  if (watcher != nullptr && watcher->open_count >= context.max_sockets) return nullptr;
  os::Descriptor socket = server.start_connect();
  if (!socket) return nullptr;
  auto connection = std::make_unique<Connection>(std::move(socket), watcher);
  if (server.url.is_tls) {
    const std::lock_guard lock(mutex_);
    connection->start_tls(*tls_context_,
                          options.server_name.empty() ? server.url.host : options.server_name);
  }
  return connection;
}

std::unique_ptr<codec::ClientCodec> Group::create_codec() const {
  return options.protocol == routing::UpstreamProtocol::http ? codec::create_http1_client_codec()
                                                             : codec::create_fastcgi_codec();
}

std::vector<ServerReport> Group::get_reports(std::span<const std::string> disabled,
                                             Instant now) const {
  const std::lock_guard lock(mutex_);
  std::vector<ServerReport> reports;
  for (const Target& target : targets_) {
    const std::size_t previous_count = reports.size();
    for (const std::shared_ptr<Server>& server : servers_) {
      if (server->url.text == target.url->text)
        reports.push_back(server->get_report(disabled, now));
    }
    if (reports.size() == previous_count)
      reports.push_back({.url = target.url->text, .address = "", .state = "unresolved"});
    if (!target.dns_error.empty()) reports.back().last_error = "dns_failed: " + target.dns_error;
  }
  return reports;
}

}  // namespace prws::upstream
