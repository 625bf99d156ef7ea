#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "prws/acme/report.hpp"
#include "prws/stages/pipeline.hpp"
#include "prws/telemetry/counters.hpp"

namespace prws::admin {

// The server's statistics at one instant. Every report is computed from one or two snapshots.
struct StatsSnapshot {
  int pid = 0;
  Duration uptime{};
  bool ready = false;
  std::string handoff;
  telemetry::Totals totals;
  stages::Gauges gauges;
  std::vector<engine::StageReport> stages;
  std::vector<tls::CertificateInfo> certificates;
  std::vector<upstream::ServerReport> upstreams = {};  // not in the JSON
  std::vector<acme::HostReport> acme_hosts = {};       // not in the JSON
};

std::string serialize_snapshot(StatsSnapshot snapshot);
StatsSnapshot parse_snapshot(std::string_view json_text);

// The load of one stage between two snapshots.
struct StageLoad {
  double busy = 0;  // utilization of its permits, from 0 to 1
  double tasks_per_second = 0;
  double wake_ups_per_second = 0;
  double batch = 0;
  Duration wait{};  // mean time in the task pool
  bool bottleneck = false;
};

std::vector<StageLoad> compute_stage_loads(const StatsSnapshot& before, const StatsSnapshot& after);

// "850us", "12.5ms"
std::string format_duration(Duration duration);

}  // namespace prws::admin
