// The metrics of the build, the config and the process.

#include <fmt/format.h>

#include "prws/admin/metrics.hpp"

namespace prws::admin {
namespace {

double to_unix_seconds(telemetry::CalendarTime time) {
  return static_cast<double>(time.time_since_epoch() / 1ms) / 1e3;
}

Metric make_build_metric() {
#ifdef __clang__
  const std::string compiler =
      fmt::format("clang {}.{}.{}", __clang_major__, __clang_minor__, __clang_patchlevel__);
#else
  const std::string compiler =
      fmt::format("gcc {}.{}.{}", __GNUC__, __GNUC_MINOR__, __GNUC_PATCHLEVEL__);
#endif
  Metric metric{"build_info", "gauge", {"version", "compiler"}, "1, with the build in the labels"};
  metric.add_point({PRWS_VERSION, compiler}, 1);
  return metric;
}

// These have the names that Prometheus's client libraries use. An unknown value has no point.
Metric make_process_metric(std::string name, std::string help, std::optional<double> value) {
  const bool is_counter = name.ends_with("_total");
  Metric metric{std::move(name), is_counter ? "counter" : "gauge", {}, std::move(help)};
  metric.prefix = "process_";
  if (value) metric.add_point({}, *value);
  return metric;
}

}  // namespace

std::vector<Metric> collect_process_metrics(const MetricSources& sources) {
  const telemetry::ReloadStatus& reload = sources.reload;
  const telemetry::ProcessStats& process = sources.process;
  return {make_build_metric(),
          make_metric("config_last_reload_successful", "gauge", "1, or 0 if the last reload failed",
                      reload.is_successful),
          make_metric("config_last_reload_timestamp_seconds", "gauge",
                      "Time of the last reload, successful or not, or else of the start",
                      to_unix_seconds(reload.attempt_time)),
          make_metric("config_last_reload_success_timestamp_seconds", "gauge",
                      "Time of the last successful reload, or else of the start",
                      to_unix_seconds(reload.success_time)),
          make_process_metric("cpu_seconds_total", "User and system CPU time",
                              to_seconds(process.cpu_time)),
          make_process_metric("resident_memory_bytes", "Resident memory", process.resident_bytes),
          make_process_metric("virtual_memory_bytes", "Virtual memory", process.virtual_bytes),
          make_process_metric("virtual_memory_max_bytes", "RLIMIT_AS, unless it is infinite",
                              process.max_virtual_bytes),
          make_process_metric("open_fds", "Open file descriptors", process.descriptor_count),
          make_process_metric("max_fds", "The limit on open file descriptors",
                              process.max_descriptor_count),
          make_process_metric("threads", "Threads of the process", process.thread_count),
          make_process_metric("start_time_seconds", "Start time of the process, as Unix time",
                              to_unix_seconds(process.start_time))};
}

}  // namespace prws::admin
