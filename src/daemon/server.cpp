#include "prws/daemon/server.hpp"

#include <fmt/format.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "prws/admin/request_handlers.hpp"
#include "prws/net/socket.hpp"
#include "prws/net/transfers.hpp"
#include "prws/os/ring.hpp"

namespace prws::daemon {
namespace {

using telemetry::Level;

std::vector<stages::Listener> list_pipeline_listeners(const ListenSockets& sockets,
                                                      const config::Settings& settings) {
  std::vector<stages::Listener> listeners;
  listeners.reserve(sockets.size());
  for (const ListenSocket& listener : sockets) {
    listeners.push_back(
        {listener.socket.get(), listener.matches_any(settings.proxy_protocol), listener.is_tls});
  }
  return listeners;
}

std::string format_url(const ListenSocket& listener) {
  return fmt::format(
      "{}://{}/", listener.is_tls ? "https" : "http",
      net::get_local_address(listener.socket.get()).value_or(net::Address()).to_string());
}

std::unique_ptr<CertificateStore> create_certificate_store(const config::Settings& settings,
                                                           CertificateStore::Set certificates,
                                                           acme::Manager* acme) {
  if (settings.tls_listen.empty()) return nullptr;
  return std::make_unique<CertificateStore>(std::move(certificates), acme);
}

std::unique_ptr<tls::Context> create_tls_context(const config::SettingsStore& settings,
                                                 const CertificateStore* certificates,
                                                 acme::Manager* acme) {
  if (certificates == nullptr) return nullptr;
  tls::Context::Options options{
      [certificates](std::string_view host) { return certificates->find_certificates(host); },
      [&settings] { return settings->http2; }, [&settings] { return settings->tls_record_size; },
      settings->ticket_rotation};
  if (acme != nullptr) {
    options.find_challenge_certificates = [acme](std::string_view host) {
      const auto key = acme->find_challenge_certificate(host);
      return key ? tls::CertifiedKeys{key} : tls::CertifiedKeys();
    };
  }
  return std::make_unique<tls::Context>(std::move(options));
}

void log_ring_failure(int error, Duration retry_delay) {
  static telemetry::LogRateLimiter log_limiter(1);
  telemetry::log_rate_limited(
      log_limiter, "io_uring failed ({}): one thread uses individual system calls for {}",
      os::describe_errno(error), admin::format_duration(retry_delay));
}

}  // namespace

Server::Server(Invocation invocation, config::ConfigSources sources,
               const config::Settings& settings, const config::Machine& machine,
               ProcessResources resources, CertificateStore::Set certificates)
    : invocation_(std::move(invocation)),
      machine_(machine),
      signals_{SIGTERM, SIGINT, SIGHUP, SIGUSR1},
      sources_(std::move(sources)),
      settings_(settings),
      resources_(std::move(resources)),
      logs_(std::make_unique<Logs>(settings)),
      acme_(settings.acme.agree_tos ? std::make_unique<acme::Manager>(settings) : nullptr),
      certificates_(create_certificate_store(settings, std::move(certificates), acme_.get())),
      tls_context_(create_tls_context(settings_, certificates_.get(), acme_.get())),
      pipeline_(settings, machine, list_pipeline_listeners(resources_.listeners, settings),
                logs_->get_access_log(), tls_context_.get()) {
  os::Ring::set_failure_callback(log_ring_failure);
  poller_.add(signals_.get_fd(), os::Epoll::level_triggered_input);
  resources_.pid_file.write_own_pid();
  const std::lock_guard lock(change_mutex_);
  start_admin_servers();
  log_startup();
  if (acme_) acme_->start_thread(!std::ranges::all_of(resources_.listeners, &ListenSocket::is_tls));
  resources_.unlink_guard.paths.clear();
  ::sd_notify(0, "READY=1");
}

void Server::start_admin_servers() {
  std::vector<int> metrics_fds;
  metrics_fds.reserve(resources_.metrics_listeners.size());
  for (const ListenSocket& listener : resources_.metrics_listeners) {
    metrics_fds.push_back(listener.socket.get());
  }
  if (!metrics_fds.empty()) {
    metrics_server_ = std::make_unique<admin::AdminServer>("prws-metrics", metrics_fds,
                                                           admin::create_metrics_handler(*this));
  }
  if (resources_.admin_socket) {
    admin_server_ = std::make_unique<admin::AdminServer>("prws-admin",
                                                         std::vector{resources_.admin_socket.get()},
                                                         admin::create_command_handler(*this));
  }
}

void Server::log_startup() const {
  for (const std::string& warning : resources_.warnings) telemetry::log(Level::warning, warning);
  if (const int error = settings_->io_uring ? net::probe_io_uring() : 0) {
    telemetry::log(Level::info, "io_uring is not available ({}); using individual system calls",
                   os::describe_errno(error));
  }
  for (const ListenSocket& listener : resources_.listeners) {
    telemetry::log(Level::info, "listening on {}", format_url(listener));
  }
  for (const ListenSocket& listener : resources_.metrics_listeners) {
    telemetry::log(Level::info, "metrics at {}metrics", format_url(listener));
  }
  if (resources_.admin_socket) {
    telemetry::log(Level::info, "admin socket at {}", resources_.admin_path);
  }
}

admin::StatsSnapshot Server::get_stats() const {
  return {::getpid(),
          Clock::now() - start_time_,
          is_serving(),
          settings_->handoff == engine::Handoff::carry ? "carry" : "wake",
          telemetry::sum_counters(),
          pipeline_.get_gauges(),
          pipeline_.get_stage_reports(),
          certificates_ ? certificates_->list() : std::vector<tls::CertificateInfo>(),
          pipeline_.get_upstream_reports(),
          acme_ ? acme_->list_reports() : std::vector<acme::HostReport>()};
}

void Server::renew_certificate(std::string_view host) {
  if (!acme_ || !acme_->request_renewal(host)) {
    throw std::runtime_error(fmt::format(
        "\"{}\" is not a host that uses ACME (acme.agree_tos); `certs` lists those", host));
  }
}

void Server::purge_cache() {
  pipeline_.purge_cache();
  telemetry::log(Level::info, "purged the cache");
}

}  // namespace prws::daemon
