// The option table. The server's options are here, and those of sites and paths are in
// site_options.cpp and upstream_options.cpp. To add one, add a field to Settings, VirtualHostConfig
// or PathOptions and a row to the table, then run scripts/generate. Note that:
// - an option that is read only at startup needs `require_restart`, or `prws ctl set` would report
//   a change that has no effect;
// - `auto_or` stores 0 for "auto", which `resolve_auto_values` must replace;
// - the names of an `enumeration` are in the order of its enum.

#include "prws/config/options.hpp"

#include "prws/config/declare.hpp"

namespace prws::config {
namespace {

using namespace types;

std::vector<Option> declare_process_options() {
  return {
      declare("include", &Settings::included_files, file_path(), "[]",
              "Config files to read after this one. A directory stands for its *.toml files, in "
              "the order of their names. Only a config file can set this key."),
      require_restart(declare(
          "listen", &Settings::listen, address(), "127.0.0.1:8080",
          "Addresses for plain HTTP. Sockets from systemd's socket activation replace them.")),
      require_restart(declare(
          "user", &Settings::user, string_without(":", "a user name"), "\"\"",
          "The user to switch to after binding the listeners. Empty keeps the current user.")),
      require_restart(declare("pid_file", &Settings::pid_file, file_path({"auto", "off"}), "auto",
                              "A locked file that holds the process ID. \"auto\" is prws.pid in "
                              "the runtime directory with --daemon, and no file otherwise.")),
      require_restart(declare("admin.socket", &Settings::admin_socket, file_path({"auto", "off"}),
                              "auto",
                              "The Unix socket for `prws ctl` and `prws top`. \"auto\" puts it in "
                              "the runtime directory, which they search.")),
      require_restart(declare("metrics.listen", &Settings::metrics_listen, address(), "[]",
                              "Addresses for the read-only endpoints /metrics, /live and /ready.")),
      require_restart(
          declare("proxy.protocol", &Settings::proxy_protocol, address(), "[]",
                  "The addresses of `listen` and `tls.listen` on which every connection must begin "
                  "with a PROXY protocol header, version 1 or 2.")),
      declare("proxy.trusted", &Settings::trusted_proxies, network(), "[]",
              "Proxies whose X-Forwarded-For and X-Forwarded-Proto headers are trusted."),
      declare("log.access", &Settings::access_log, file_path({"off", "stdout", "stderr"}), "off",
              "The destination of the access log."),
      declare("log.format", &Settings::access_format,
              enumeration<AccessFormat>({"combined", "json"}), "combined",
              "The format of the access log."),
      require_restart(declare(
          "log.buffer", &Settings::log_buffer, byte_size("64KiB", "1GiB"), "32MiB",
          "Maximum access log data that each thread buffers while the disk is slow. All threads "
          "together use at most 1/16 of usable memory. Further lines are dropped and counted.")),
      declare("log.errors", &Settings::error_log, file_path({"stdout", "stderr"}), "stderr",
              "The destination of the error log."),
      declare("log.level", &Settings::log_level,
              enumeration<telemetry::Level>({"info", "warning", "error"}), "info",
              "The minimum severity of messages in the error log."),
  };
}

std::vector<Option> declare_protocol_options() {
  return {
      require_restart(
          declare("tls.listen", &Settings::tls_listen, address(), "[]",
                  "Addresses for HTTPS. If this is set and `listen` is not, there is no plain HTTP "
                  "listener. A socket from systemd replaces the addresses that have its port.")),
      declare("tls.record_size", &Settings::tls_record_size, byte_size("512B", "16KiB"), "16KiB",
              "Maximum plaintext size of a TLS record. httperf needs 8KiB or less."),
      require_restart(declare(
          "tls.ticket_rotation", &Settings::ticket_rotation, duration("100ms", "168h"), "12h",
          "How long a key encrypts session tickets. It decrypts them for one more such period.")),
      declare("http2", &Settings::http2, boolean(), "true",
              "Enable HTTP/2: by ALPN on TLS listeners, and by prior knowledge on plain ones."),
  };
}

std::vector<Option> declare_stage_options() {
  std::vector<Option> rows;
  for (std::size_t i = 0; i < stage_table.size(); ++i) {
    const auto& [name, kind, sizing, nice] = stage_table[i];
    auto thread_count = auto_or(integer(1, sizing == &single_thread ? 1 : engine::max_threads));
    if (sizing == &single_thread) {
      thread_count.description = "1, since the resource manager accesses the cache without a lock";
    }
    rows.push_back(declare_nested<Settings>(
        fmt::format("stages.{}.threads", name),
        [i](Settings& settings) -> auto& { return settings.stages[i].threads; }, thread_count,
        "auto", std::string(sizing->help)));
    rows.push_back(declare_nested<Settings>(
        fmt::format("stages.{}.nice", name),
        [i](Settings& settings) -> auto& { return settings.stages[i].nice; }, integer(-20, 19),
        std::to_string(nice), "Added to the nice value of the stage's own threads."));
  }
  return rows;
}

std::vector<Option> declare_pipeline_options() {
  return {
      declare("pipeline.handoff", &Settings::handoff,
              enumeration<engine::Handoff>({"carry", "wake"}), "carry",
              "With \"carry\" (run to completion), a worker runs the next stage on its batch if "
              "that stage is below its thread count. With \"wake\", each stage runs only on its "
              "own threads."),
      declare("pipeline.blocks", &Settings::blocks, auto_or(integer(1, 65536)), "auto",
              "Maximum connections in the pipeline at once. A connection that waits for I/O holds "
              "no block. \"auto\" is 128 for each core, and at least 256."),
      require_restart(declare(
          "events.mechanism", &Settings::mechanism,
          enumeration<os::Mechanism>({os::mechanism_names.begin(), os::mechanism_names.end()}),
          "epoll-et",
          "The event notification mechanism. Values other than the default are for benchmarks, and "
          "\"epoll2\" keeps a core busy while any connection is open.")),
      declare("accept.limit", &Settings::accept_limit, integer(0, 65536), "25",
              "Maximum connections accepted in one batch. 0 is no limit."),
      require_restart(declare("accept.backlog", &Settings::accept_backlog, integer(1, 65535),
                              "4096",
                              "The listen backlog. The kernel caps it at net.core.somaxconn.")),
      declare("accept.max_wait", &Settings::accept_wait, duration("0s", "1h"), "250ms",
              "The queueing delay that indicates overload. If connections wait longer to be "
              "accepted, the listen backlog is reduced. If requests wait longer to be read, "
              "accepts are throttled. 0s disables both."),
      declare("accept.eager_read", &Settings::eager_read, boolean(), "true",
              "For experiments: read from a new connection without waiting for an event."),
      declare("accept.on_close", &Settings::accept_on_close, boolean(), "false",
              "For experiments: try to accept after each close, without waiting for an event."),
      declare("read.max_pause", &Settings::max_pause, duration("0s", "10ms"), "100us",
              "Maximum time that a busy read thread delays polling to collect a larger batch, "
              "which saves CPU time. The delay is at most half of the shortest time that a client "
              "takes to send its next request. 0s disables it."),
      declare("read.drain", &Settings::read_drain, boolean(), "false",
              "For experiments: read until EAGAIN instead of stopping at a short read."),
      declare("send.order", &Settings::send_order, enumeration<SendOrder>({"shortest", "arrival"}),
              "shortest",
              "For experiments: the order of large responses in a batch, by fewest remaining bytes "
              "or by arrival."),
      declare("send.eager_write", &Settings::eager_write, boolean(), "true",
              "For experiments: write to a new connection without waiting for an event."),
      declare("send.quantum", &Settings::send_quantum, byte_size("16KiB", "1GiB"), "1MiB",
              "Maximum bytes that one connection sends before it yields to other connections."),
      declare("io.uring", &Settings::io_uring, boolean(), "true",
              "Submit the socket calls of a batch through io_uring, if the kernel allows it."),
  };
}

std::vector<Option> declare_limit_options() {
  return {
      declare("connections.max", &Settings::max_connections, auto_or(integer(1, 1 << 20)), "auto",
              "Maximum open connections. At the limit, the connections that have been idle longest "
              "are closed, and then new connections get a 503. It is capped by the file descriptor "
              "limit, which is also what \"auto\" uses."),
      declare("connections.memory", &Settings::connection_memory,
              auto_or(byte_size("64KiB", "64GiB")), "auto",
              "Maximum memory for the saved input, streams, unsent output and read buffers of "
              "waiting connections. At the limit, those that have waited longest are closed. "
              "\"auto\" is 1/8 of usable memory, up to 64MiB."),
      declare("clients.max_connections", &Settings::client_connections, integer(0, 1 << 20), "0",
              "Maximum open connections from one IPv4 address or IPv6 /64. Further connections get "
              "a 429. Connections from `proxy.trusted` are exempt. 0 is no limit, and connections "
              "that are opened while it is 0 are never counted."),
      declare("clients.max_rate", &Settings::client_rate, integer(0, 10000), "0",
              "Maximum requests per second from one IPv4 address or IPv6 /64. Further requests get "
              "a 429. 0 is no limit."),
      declare("clients.burst", &Settings::client_burst, auto_or(integer(1, 100000)), "auto",
              "The burst size for `clients.max_rate`, in requests. \"auto\" equals "
              "`clients.max_rate`."),
      declare("cache.max_bytes", &Settings::cache_bytes, auto_or(byte_size("64KiB", "1TiB")),
              "auto",
              "Maximum memory for the cache. \"auto\" is 1/4 of usable memory, up to 512MiB."),
      declare("cache.max_entries", &Settings::cache_entries, integer(0, 1 << 30), "200000",
              "Maximum cached URLs, including those that were not found. 0 disables the cache."),
      declare("cache.max_descriptors", &Settings::cache_descriptors, auto_or(integer(1, 1 << 19)),
              "auto",
              "Maximum file descriptors that the cache keeps open. \"auto\" is 1/8 of the "
              "process's limit, up to 4096."),
  };
}

std::vector<Option> declare_timeout_options() {
  return {
      declare("timeouts.head", &Settings::head_timeout, duration("10ms", "24h"), "15s",
              "For receiving the request line and all headers, measured from their first byte or "
              "from the start of the connection."),
      declare("timeouts.body", &Settings::body_timeout, duration("10ms", "24h"), "60s",
              "For the next bytes of a request body that is forwarded, after which the response is "
              "a 408."),
      declare("timeouts.idle", &Settings::idle_timeout, duration("10ms", "24h"), "75s",
              "The keep-alive timeout, between a response and the next request."),
      declare("timeouts.send", &Settings::send_timeout, duration("10ms", "24h"), "60s",
              "For a client to receive the next 4KiB of a response."),
      declare("timeouts.disk", &Settings::disk_timeout, duration("10ms", "24h"), "30s",
              "For loading a file, after which the response is a 504. A load that has not started "
              "within half of this time gets a 503."),
      declare("timeouts.linger", &Settings::linger_timeout, duration("10ms", "24h"), "5s",
              "For a lingering close, during which a client that is still sending can read the "
              "last response."),
      declare("timeouts.drain", &Settings::drain_timeout, duration("0s", "24h"), "30s",
              "For responses in progress to finish at a stop or a drain. After an upgrade it "
              "applies only once the old process is told to stop."),
      declare("timeouts.drain_notice", &Settings::drain_notice, duration("0s", "1h"), "3s",
              "How long /ready fails before a draining server stops accepting, so that a load "
              "balancer can remove it first. It applies only with `metrics.listen`."),
  };
}

}  // namespace

const std::vector<Option>& get_options() {
  static const std::vector<Option> table = [] {
    std::vector<Option> rows;
    for (const auto declare_group :
         {declare_process_options, declare_protocol_options, declare_acme_options,
          declare_pipeline_options, declare_stage_options, declare_limit_options,
          declare_timeout_options, declare_site_options, declare_request_options,
          declare_upstream_options}) {
      std::ranges::move(declare_group(), std::back_inserter(rows));
    }
    return rows;
  }();
  return table;
}

}  // namespace prws::config
