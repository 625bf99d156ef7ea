#pragma once

#include "prws/config/settings.hpp"
#include "prws/engine/engine.hpp"
#include "prws/engine/timer.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {

struct Gauges {
  std::size_t connections = 0;
  std::size_t connection_memory_bytes = 0;
  std::size_t blocks = 0;
  std::size_t free_blocks = 0;
  cache::CacheUsage cache;
  cache::CacheUsage response_cache;
};

// The parts of the pipeline that benchmarks replace.
struct PipelineFactories {
  engine::PollerShards::Factory create_poller = os::make_poller;
  decltype(&create_lookup_stage) create_lookup = create_lookup_stage;
  SocketIo io = {};
};

// The transition table: the stage that handles each outcome.
engine::StageId get_next_stage(Outcome outcome);

// The stages, connected and running. One thread at a time may change it, and any may read its
// statistics.
class Pipeline {
 public:
  Pipeline(const config::Settings& settings, const config::Machine& machine,
           const std::vector<Listener>& listeners, telemetry::LogFile& access_log,
           const tls::Context* tls = nullptr, const PipelineFactories& factories = {});
  ~Pipeline();

  // Returns once the settings are in effect. If it throws, it has changed nothing.
  void apply(const config::Settings& settings);

  // Returns once no later request can get an entry that is cached now.
  void purge_cache();

  // Calls `access` in the resource manager, and returns after it.
  void access_response_cache(const std::function<void(cache::ResponseCache&)>& access);

  // Stops accepting, and lets open connections finish. Unless another process shares the listeners,
  // it first accepts the connections that are queued on them.
  void drain(bool listeners_stay_open);

  // Returns false if a thread is blocked. The process must then exit without destroying this.
  bool stop();

  std::vector<engine::StageReport> get_stage_reports() const { return engine_.get_stage_reports(); }
  Gauges get_gauges() const;
  std::vector<upstream::ServerReport> get_upstream_reports() const {
    return connections_.get_upstreams().get_reports(settings_.get_snapshot()->disabled_upstreams);
  }

 private:
  void add_stages(const tls::Context* tls, const PipelineFactories& factories);
  void discard_queued_tasks();
  void configure_pools(const config::Settings& settings);

  config::SettingsStore settings_;
  const std::vector<Listener> listeners_;
  engine::TimerThread timers_;
  engine::Notification maintenance_notification_{Outcome::maintenance_due};
  engine::Notification close_notification_{Outcome::connection_closed};
  engine::Notification purge_notification_{Outcome::purge_requested};
  Caches caches_{&connections_};
  server::ConnectionManager connections_;
  engine::Stage* accept_stage_ = nullptr;
  engine::Engine engine_;
};

}  // namespace prws::stages
