#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "prws/admin/admin_server.hpp"
#include "prws/admin/control.hpp"
#include "prws/daemon/certificate_store.hpp"
#include "prws/daemon/logs.hpp"
#include "prws/daemon/process_resources.hpp"
#include "prws/os/epoll.hpp"
#include "prws/os/process.hpp"

namespace prws::daemon {

// How this process was started. An upgrade starts its successor in the same way.
struct Invocation {
  std::string program;
  std::vector<std::string> arguments;
  bool on_terminal = false;  // SIGHUP then means a terminal hangup, not a reload
  bool is_detached = false;  // a daemon or a successor, whose exit no parent waits for
};

// A running server: the pipeline, and the operations that control it. The main thread handles
// signals in `run`, and the admin socket's thread calls the admin::Control methods.
//
// server.cpp starts it, reconfigure.cpp changes its settings, and shutdown.cpp stops or upgrades
// it.
class Server final : public admin::Control {
 public:
  Server(Invocation invocation, config::ConfigSources sources, const config::Settings& settings,
         const config::Machine& machine, ProcessResources resources,
         CertificateStore::Set certificates);

  // Returns after the server has stopped and flushed its logs. Returns false if a thread is blocked
  // on disk I/O; the process must then exit without destroying the server.
  bool run();

  admin::StatsSnapshot get_stats() const override;
  config::ConfigSources get_sources() const override;
  config::Settings get_settings() const override;
  void change_settings(const std::function<void(config::ConfigSources&)>& edit) override;
  std::string reload() override;
  std::string upgrade(const std::string& program) override;
  void reopen_logs() override;
  void purge_cache() override;
  void access_response_cache(const std::function<void(cache::ResponseCache&)>& access) override {
    pipeline_.access_response_cache(access);
  }
  void renew_certificate(std::string_view host) override;
  void stop(admin::ShutdownMode mode) override;

 private:
  void start_admin_servers();
  void log_startup() const;
  std::vector<std::string> apply_sources(config::ConfigSources sources, bool is_reload);

  void wait_for_signals(Duration timeout);
  void handle_signal(int signal_number);
  void wait_for_drain_notice();
  bool stop_acme_thread();
  void close_listeners();
  void wait_for_connections();
  void check_upgrade_allowed() const;

  // True if a shutdown of at least this urgency has been requested.
  bool is_stopping(admin::ShutdownMode mode) const {
    return shutdown_urgency_ >= static_cast<int>(mode);
  }
  bool is_serving() const { return !is_stopping(admin::ShutdownMode::drain) && !has_successor_; }

  const Invocation invocation_;
  const config::Machine machine_;
  const Instant start_time_ = Clock::now();
  const os::SignalDescriptor signals_;  // must be constructed before any thread starts
  os::Epoll poller_;
  std::atomic<int> shutdown_urgency_ = -1;  // the highest ShutdownMode requested, or -1
  std::atomic<bool> has_successor_ = false;

  mutable std::mutex change_mutex_;  // guards changes to the members below
  config::ConfigSources sources_;
  config::SettingsStore settings_;
  ProcessResources resources_;
  std::unique_ptr<Logs> logs_;
  const std::unique_ptr<acme::Manager> acme_;  // null unless acme.agree_tos is set
  const std::unique_ptr<CertificateStore> certificates_;
  const std::unique_ptr<tls::Context> tls_context_;
  stages::Pipeline pipeline_;
  std::unique_ptr<admin::AdminServer> metrics_server_;
  std::unique_ptr<admin::AdminServer> admin_server_;
};

}  // namespace prws::daemon
