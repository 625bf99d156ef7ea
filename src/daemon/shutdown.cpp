// The Server methods that end its service: signal handling, shutdown and upgrade.

#include <fmt/format.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "prws/daemon/handover.hpp"
#include "prws/daemon/init_wrapper.hpp"
#include "prws/daemon/server.hpp"
#include "prws/os/machine.hpp"

namespace prws::daemon {
namespace {

using admin::ShutdownMode;
using telemetry::Level;

constexpr Duration min_drain_poll_interval = 10ms;
constexpr Duration max_drain_poll_interval = 200ms;

// After an upgrade, only long responses remain by then, and the new process needs the memory.
constexpr Duration cache_purge_delay = 2s;

}  // namespace

bool Server::run() {
  while (is_serving()) wait_for_signals(os::no_timeout);
  // An upgrade in progress holds the mutex. No upgrade can start after this point.
  std::unique_lock lock(change_mutex_);
  const bool has_successor = has_successor_;
  lock.unlock();
  if (acme_) acme_->request_stop();

  if (!has_successor) {
    ::sd_notify(0, "STOPPING=1");
    wait_for_drain_notice();
    resources_.shutdown_pipe.publish_mode(ShutdownMode::graceful);
  }
  close_listeners();
  wait_for_connections();
  if (is_stopping(ShutdownMode::immediate)) {
    resources_.shutdown_pipe.publish_mode(ShutdownMode::immediate);
  }

  if (admin_server_) admin_server_->stop();
  metrics_server_.reset();
  const bool has_acme_exited = stop_acme_thread();
  const bool have_all_exited = pipeline_.stop();
  telemetry::log(have_all_exited ? Level::info : Level::warning,
                 have_all_exited ? "stopped" : "stopped with a thread still blocked on disk I/O");
  logs_.reset();
  if (!has_successor) resources_.remove_runtime_files();
  admin_server_.reset();  // `prws ctl stop` returns when its connection closes
  return have_all_exited && has_acme_exited;
}

bool Server::stop_acme_thread() {
  if (!acme_ || acme_->wait_until_stopped()) return true;
  telemetry::log(Level::warning, "ACME: a DNS lookup or an access to state_directory is blocked");
  return false;
}

void Server::wait_for_drain_notice() {
  if (!metrics_server_ || is_stopping(ShutdownMode::graceful)) return;
  const Duration notice = settings_->drain_notice;
  telemetry::log(Level::info,
                 "draining: /ready returns 503; accepting for {} (timeouts.drain_notice)",
                 admin::format_duration(notice));
  const Instant deadline = Clock::now() + notice;
  while (!is_stopping(ShutdownMode::graceful) && Clock::now() < deadline) {
    wait_for_signals(deadline - Clock::now());
  }
}

void Server::close_listeners() {
  const std::lock_guard lock(change_mutex_);
  // systemd keeps its own descriptors for activated sockets, so their queues survive a restart. A
  // successor has the sockets too, but it is not notified of a connection whose EPOLLEXCLUSIVE
  // wake-up went to an accept thread of this process. So this process accepts what is queued.
  pipeline_.drain(!has_successor_ &&
                  std::ranges::all_of(resources_.listeners, &ListenSocket::is_activated));
  resources_.listeners.clear();
}

// An upgrade alone sets no deadline: the other timeouts close connections that make no progress.
// timeouts.drain starts when this process or the service is told to stop.
void Server::wait_for_connections() {
  const auto count_connections = [this] { return pipeline_.get_gauges().connections; };
  if (count_connections() > 0 && !is_stopping(ShutdownMode::immediate)) {
    telemetry::log(Level::info, "no longer accepting; finishing {} connections",
                   count_connections());
  }
  const Instant start_time = Clock::now();
  Instant deadline = Instant::max();
  bool should_purge_cache = has_successor_;
  while (count_connections() > 0 && !is_stopping(ShutdownMode::immediate)) {
    // The service's shutdown is not recorded with `stop`, because systemd also signals this
    // process, and that would count as a second signal.
    const auto service_mode = has_successor_ ? resources_.shutdown_pipe.poll_mode() : std::nullopt;
    const Instant now = Clock::now();
    if (deadline == Instant::max() && (service_mode || is_stopping(ShutdownMode::drain))) {
      const Duration timeout = settings_->drain_timeout;
      deadline = now + timeout;
      telemetry::log(Level::info, "process {} exits within {} (timeouts.drain)", ::getpid(),
                     admin::format_duration(timeout));
    }
    if (now >= deadline || service_mode == ShutdownMode::immediate) break;
    if (now - start_time >= cache_purge_delay && std::exchange(should_purge_cache, false)) {
      pipeline_.purge_cache();
      os::trim_heap();
    }
    wait_for_signals(
        std::clamp((now - start_time) / 100, min_drain_poll_interval, max_drain_poll_interval));
  }
  if (const std::size_t count = count_connections()) {
    telemetry::log(Level::warning, "closing {} unfinished connections", count);
  }
}

void Server::wait_for_signals(Duration timeout) {
  poller_.wait(timeout);
  while (const auto signal_number = signals_.read_signal()) {
    try {
      handle_signal(*signal_number);
    } catch (const std::exception&) {  // already logged, and a signal has no response
    }
  }
}

void Server::handle_signal(int signal_number) {
  if (signal_number == SIGUSR1) {
    reopen_logs();
  } else if (signal_number == SIGHUP && !invocation_.on_terminal) {
    reload();
  } else if (is_stopping(ShutdownMode::drain)) {
    stop(ShutdownMode::immediate);
  } else {
    stop(signal_number == SIGTERM ? ShutdownMode::drain : ShutdownMode::graceful);
  }
}

void Server::stop(ShutdownMode mode) {
  const int urgency = static_cast<int>(mode);
  for (int current = shutdown_urgency_; current < urgency;) {
    if (shutdown_urgency_.compare_exchange_weak(current, urgency)) break;
  }
  poller_.interrupt();
}

void Server::check_upgrade_allowed() const {
  if (!is_serving()) throw std::runtime_error("the server is stopping");
  if (::getpid() == 1) {
    throw std::runtime_error(
        "upgrade refused: prws is process 1, so its exit would kill the new process; replace the "
        "container instead");
  }
  if (const auto wrapper = invocation_.is_detached ? std::nullopt : find_init_wrapper()) {
    throw std::runtime_error(fmt::format(
        "upgrade refused: process 1 ({}) is an init wrapper that exits with prws, which "
        "would kill the new process; replace the container instead",
        *wrapper));
  }
}

std::string Server::upgrade(const std::string& program) {
  const std::lock_guard lock(change_mutex_);
  check_upgrade_allowed();
  pid_t successor = 0;
  try {
    resources_.shutdown_pipe.open();
    successor =
        Handover::start_successor(program.empty() ? invocation_.program : program,
                                  invocation_.arguments, resources_, sources_.get_live_changes());
  } catch (const std::exception& error) {
    resources_.pid_file.write_own_pid();
    const std::string message =
        fmt::format("upgrade failed: {}; process {} continues to serve", error.what(), ::getpid());
    telemetry::log(Level::error, message);
    throw std::runtime_error(message);
  }

  ::sd_notify(0, fmt::format("MAINPID={}", successor).c_str());
  // This process may run for hours, and must not keep a later server from binding or locking.
  if (metrics_server_) metrics_server_->close_listeners();
  if (admin_server_) admin_server_->close_listeners();
  resources_.metrics_listeners.clear();
  resources_.admin_socket = {};
  resources_.pid_file = {};
  resources_.shutdown_pipe.write_end = {};
  has_successor_ = true;
  poller_.interrupt();

  std::string message =
      fmt::format("upgraded: process {} is serving; process {} is finishing its connections",
                  successor, ::getpid());
  telemetry::log(Level::info, message);
  return message;
}

}  // namespace prws::daemon
