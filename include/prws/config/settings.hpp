#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "prws/config/acme_settings.hpp"
#include "prws/config/stage_table.hpp"
#include "prws/net/address.hpp"
#include "prws/os/poller.hpp"
#include "prws/routing/router.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::config {

constexpr std::size_t max_listeners = 64;

// The stored value of "auto", until `resolve_auto_values` replaces it.
constexpr unsigned automatic = 0;

using routing::AccessFormat;
enum class SendOrder { shortest, arrival };

// The server-wide settings. Their defaults, ranges and meanings are in the option table.
struct Settings {
  // The plain HTTP addresses, followed by the HTTPS addresses.
  std::vector<net::Address> get_all_listeners() const;

  std::string get_acme_storage_directory() const;
  std::string get_http_challenge_directory() const;

  std::vector<std::string> included_files;
  std::vector<net::Address> listen;
  std::string user;
  std::string pid_file;
  std::string admin_socket;
  std::vector<net::Address> metrics_listen;

  std::vector<net::Address> tls_listen;
  std::uint64_t tls_record_size{};
  Duration ticket_rotation{};
  bool http2{};

  AcmeSettings acme;
  std::string state_directory;

  engine::Handoff handoff{};
  unsigned blocks{};
  std::array<engine::ThreadPoolConfig, stage_table.size()> stages;

  unsigned accept_limit{};
  unsigned accept_backlog{};
  Duration accept_wait{};
  bool accept_on_close{};
  os::Mechanism mechanism{};
  Duration max_pause{};
  bool read_drain{};
  SendOrder send_order{};
  bool eager_read{};
  bool eager_write{};
  std::uint64_t send_quantum{};
  bool io_uring{};

  unsigned max_connections{};
  unsigned max_sockets{};  // of clients and upstreams together; derived, not an option
  std::uint64_t connection_memory{};
  std::uint64_t session_memory{};  // for TLS and HTTP/2 state; derived, not an option
  unsigned client_connections{};
  unsigned client_rate{};
  unsigned client_burst{};

  std::uint64_t cache_bytes{};
  unsigned cache_entries{};
  unsigned cache_descriptors{};
  std::uint64_t response_cache_bytes{};
  std::uint64_t max_cached_response_size{};

  Duration head_timeout{};
  Duration body_timeout{};
  Duration idle_timeout{};
  Duration send_timeout{};
  Duration disk_timeout{};
  Duration linger_timeout{};
  Duration drain_timeout{};
  Duration drain_notice{};

  std::string access_log;
  std::set<std::string> site_access_logs;  // those of [sites] and [paths]; derived, not an option
  AccessFormat access_format{};
  std::uint64_t log_buffer{};
  std::string error_log;
  telemetry::Level log_level{};

  std::vector<net::Address> proxy_protocol;
  std::vector<net::Network> trusted_proxies;

  std::vector<std::string> disabled_upstreams;
  std::string spool_directory;
  std::uint64_t spool_bytes{};

  std::shared_ptr<const routing::Router> sites;
};

// The resources that this process may use.
struct Machine {
  unsigned cores = 1;
  std::uint64_t memory = 0;
  unsigned descriptors = 0;

  // Also raises the descriptor limit.
  static Machine measure();
};

// Replaces every "auto", and caps the connection limit by the file descriptor limit.
void resolve_auto_values(Settings& settings, const Machine& machine);

}  // namespace prws::config
