#include "prws/upstream/lease.hpp"

#include <fmt/format.h>

namespace prws::upstream {
namespace {

constexpr unsigned max_attempts = 3;

}  // namespace

void Lease::set_group(std::shared_ptr<Group> group, http::ConnectionId client) {
  group_ = std::move(group);
  permit_.connection = client;
}

std::variant<Lease::Status, Failure> Lease::acquire_connection(
    std::span<const std::string> disabled, Duration max_idle_time, Instant now) {
  using enum telemetry::UpstreamError;
  if (permit_.state == Permit::State::none) group_->acquire_permit(permit_);
  if (permit_.state == Permit::State::queued) return Status::queued;
  if (!has_permit()) {
    return Failure{queue_full,
                   fmt::format("upstream.max_requests is {}, and upstream.max_queue is {}",
                               group_->options.max_requests, group_->options.max_queue)};
  }

  if (!holds_server_) {
    auto result = group_->select_server(
        {disabled, failed_servers_, needs_new_connection_ ? Duration::min() : max_idle_time, now});
    if (auto* failure = std::get_if<Failure>(&result)) return std::move(*failure);
    auto& [server, idle_connection] = std::get<Group::Selection>(result);
    // The addresses of one name count as one attempt while none can be reached, so that each is
    // tried.
    if (!was_unreachable_ || server_->url.text != server->url.text) ++attempt_count_;
    if (server_) telemetry::count(telemetry::Counter::upstream_retries);
    server_ = std::move(server);
    connection_ = std::move(idle_connection);
    holds_server_ = true;
    is_reused_ = connection_ != nullptr;
    if (is_reused_) return Status::connection;
  }

  connection_ = group_->open_connection(*server_, &group_->context.watcher);
  const int error = errno;
  if (connection_) {
    telemetry::count(telemetry::Counter::upstream_connections);
    return Status::connection;
  }
  if (error == EAGAIN && !server_->url.unix_path.empty()) return Status::backlog_full;
  return Failure{os::is_resource_exhaustion(error) ? no_resources : connect_failed,
                 os::describe_errno(error)};
}

bool Lease::fail_attempt(const Failure& failure, Instant now) {
  using enum telemetry::UpstreamError;
  if (!holds_server_) return false;
  was_unreachable_ = failure.error == connect_failed || failure.error == connect_timeout;
  // A healthy server may close an idle connection at the moment of its reuse.
  if (is_reused_ && failure.error == connection_closed) {
    needs_new_connection_ = true;
  } else if (failure.error != no_resources && failure.error != queue_timeout) {
    group_->record_failure(*server_, failure, now);
    failed_servers_.push_back(server_.get());
  }
  release_server(nullptr, now);
  return attempt_count_ < max_attempts && failure.error != no_resources;
}

void Lease::release_server(std::unique_ptr<Connection> reusable, Instant now) {
  connection_.reset();
  if (std::exchange(holds_server_, false))
    group_->release_server(*server_, std::move(reusable), now);
}

void Lease::release_permit() {
  if (permit_.state != Permit::State::none) group_->release_permit(permit_);
}

void Lease::release_for_reuse(Instant now) {
  release_server(std::move(connection_), now);
  release_permit();
}

void Lease::release() {
  release_server(nullptr, {});
  release_permit();
}

}  // namespace prws::upstream
