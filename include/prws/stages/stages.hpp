#pragma once

#include <memory>
#include <vector>

#include "prws/cache/file_cache.hpp"
#include "prws/cache/response_cache.hpp"
#include "prws/config/settings_store.hpp"
#include "prws/engine/stage.hpp"
#include "prws/http/forwarded.hpp"
#include "prws/net/transfers.hpp"
#include "prws/server/connection_manager.hpp"
#include "prws/tls/context.hpp"

// The stages, one in each file of src/stages/. No stage calls another.
namespace prws::stages {

struct Listener {
  int socket = -1;
  bool proxy_protocol = false;
  bool tls = false;
};

// It does not use TCP_INFO, which sandboxes such as gVisor fill with zeros.
bool has_queued_connection(const Listener& listener);

// The batched socket calls. A benchmark replaces them to exclude the kernel.
struct SocketIo {
  decltype(&net::receive_all) receive_all = net::receive_all;
  decltype(&net::send_all) send_all = net::send_all;
};

// What the stages share.
struct Context {
  const config::SettingsStore& settings;
  server::ConnectionManager& connections;
  SocketIo io = {};
};

// What the resource manager owns. It must outlive `connections`, which need not exist yet.
struct Caches {
  explicit Caches(server::ConnectionManager* connections)
      : responses([connections](std::span<const cache::Waiter> ids) {
          connections->wake_connections(ids);
        }) {}

  cache::FileCache files;
  cache::ResponseCache responses;
};

inline handlers::RequestOrigin get_request_origin(const server::Block& block,
                                                  const config::Settings& settings) {
  const server::Connection& connection = *block.connection;
  return {connection.socket, connection.peer,
          net::is_in_networks(connection.peer, settings.trusted_proxies)};
}

// A stage whose workers also wait for events.
class EventDrivenStage : public engine::Stage, public engine::EventSourceFactory {};

// The comments give each stage's outcomes for a cache hit. A block can skip stages:
// server::get_first_outcome selects the first one, and Block::get_next_outcome the one after parse.

// `listener_ready` or `connection_closed` -> `readable`
std::unique_ptr<EventDrivenStage> create_accept_stage(Context context,
                                                      const std::vector<Listener>& listeners);

// `readable` -> `received`
std::unique_ptr<EventDrivenStage> create_read_stage(Context context);

// `received` -> `parsed`
std::unique_ptr<engine::Stage> create_parse_stage(Context context);

// `parsed` -> `response_ready`. It also starts the cache's jobs, and receives them as
// `job_completed`. It keeps `maintenance_timer` set while the cache has deferred work.
std::unique_ptr<EventDrivenStage> create_lookup_stage(Context context, Caches& caches,
                                                      engine::Timer& maintenance_timer);

// `needs_upstream` -> `finished` once it has sent a request, and `response_ready` once it has
// received.
std::unique_ptr<engine::Stage> create_upstream_stage(Context context);

// `response_ready` -> `finished`. It also starts the jobs of response bodies.
std::unique_ptr<engine::Stage> create_send_stage(Context context);

// `finished` -> the connection manager and the block pool
std::unique_ptr<engine::Stage> create_finalize_stage(Context context);

// A blocking job -> `job_completed`. `id` is that of the file, compress or auth stage.
std::unique_ptr<engine::Stage> create_job_stage(Context context, engine::StageId id);

// `needs_monitor` -> nothing
std::unique_ptr<engine::Stage> create_monitor_stage();

// `needs_handshake` -> the connection manager. `tls` is null if no listener has TLS.
std::unique_ptr<engine::Stage> create_handshake_stage(Context context, const tls::Context* tls);

}  // namespace prws::stages
