#include "prws/admin/metrics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "prws/admin/certificate_reports.hpp"

namespace prws::admin {
namespace {

using Stage = engine::StageReport;

Metric make_stage_metric(const StatsSnapshot& snapshot, std::string_view name, std::string help,
                         auto get_value) {
  Metric metric{fmt::format("stage_{}", name),
                name.ends_with("_total") ? "counter" : "gauge",
                {"stage"},
                std::move(help)};
  for (const Stage& stage : snapshot.stages) metric.add_point({stage.name}, get_value(stage));
  return metric;
}

std::vector<Metric> collect_stage_metrics(const StatsSnapshot& snapshot) {
  return {make_stage_metric(snapshot, "threads", "Threads in the stage's thread pool",
                            [](const Stage& s) { return s.threads; }),
          make_stage_metric(snapshot, "queued", "Tasks queued in the stage's task pool",
                            [](const Stage& s) { return s.queued; }),
          make_stage_metric(snapshot, "tasks_total", "Tasks that the stage has run",
                            [](const Stage& s) { return s.work.tasks; }),
          make_stage_metric(snapshot, "batches_total", "Batches that the stage has run",
                            [](const Stage& s) { return s.work.batches; }),
          make_stage_metric(
              snapshot, "busy_seconds_total",
              "Time that threads have spent in the stage, sampled for single-request batches",
              [](const Stage& s) { return to_seconds(s.work.busy); }),
          make_stage_metric(snapshot, "wait_seconds_total",
                            "Time that tasks have spent queued in the stage's task pool",
                            [](const Stage& s) { return to_seconds(s.work.waited); }),
          make_stage_metric(snapshot, "wake_ups_total",
                            "Times that the stage's threads slept to wait for work",
                            [](const Stage& s) { return s.wake_ups; })};
}

Metric make_reason_metric(std::string name, std::string help,
                          std::span<const telemetry::MetricDescription> reasons,
                          std::span<const std::uint64_t> counts) {
  Metric metric{std::move(name), "counter", {"reason"}, std::move(help)};
  for (std::size_t i = 0; i < reasons.size(); ++i)
    metric.add_point({std::string(reasons[i].name)}, counts[i]);
  return metric;
}

std::vector<Metric> collect_limit_metrics(const config::Settings& settings) {
  return {
      make_metric("max_connections", "gauge", "The value of connections.max",
                  settings.max_connections),
      make_metric("cache_max_bytes", "gauge", "The value of cache.max_bytes", settings.cache_bytes),
      make_metric("cache_max_entries", "gauge", "The value of cache.max_entries",
                  settings.cache_entries),
      make_metric("cache_max_descriptors", "gauge", "The value of cache.max_descriptors",
                  settings.cache_descriptors),
      make_metric("response_cache_max_bytes", "gauge", "The value of response_cache.max_bytes",
                  settings.response_cache_bytes)};
}

}  // namespace

MetricSources read_metric_sources(const Control& control) {
  return {control.get_stats(), control.get_settings(), telemetry::sum_response_counts(),
          telemetry::read_process_stats(), telemetry::get_reload_status()};
}

std::vector<Metric> collect_summary_metrics(const StatsSnapshot& snapshot) {
  const stages::Gauges& gauges = snapshot.gauges;
  std::vector<Metric> metrics{
      make_metric("uptime_seconds", "gauge", "Time since this process started",
                  snapshot.uptime / 1s),
      make_metric("ready", "gauge", "1, or 0 once a drain has begun", snapshot.ready),
      make_metric("connections", "gauge", "Open connections", gauges.connections),
      make_metric("connection_memory_bytes", "gauge",
                  "Memory used by the buffers of open connections", gauges.connection_memory_bytes),
      make_metric("blocks", "gauge", "Total blocks in the pool", gauges.blocks),
      make_metric("free_blocks", "gauge", "Blocks that are not in use", gauges.free_blocks),
      make_metric("cache_bytes", "gauge", "Memory used by the cache", gauges.cache.bytes),
      make_metric("cache_entries", "gauge",
                  "Entries in the cache, or still referenced by responses", gauges.cache.entries),
      make_metric("cache_descriptors", "gauge", "File descriptors held by the cache",
                  gauges.cache.descriptors),
      make_metric("response_cache_bytes", "gauge", "Memory used by the response cache",
                  gauges.response_cache.bytes),
      make_metric("response_cache_entries", "gauge",
                  "Cached responses, and records of URLs that are uncacheable or have variants",
                  gauges.response_cache.entries),
  };
  for (std::size_t i = 0; i < telemetry::counters.size(); ++i) {
    const auto [name, help] = telemetry::counters[i];
    metrics.push_back(make_metric(fmt::format("{}_total", name), "counter", std::string(help),
                                  snapshot.totals.events[i]));
  }
  metrics.push_back(make_reason_metric("connections_closed_total", "Connections closed, by reason",
                                       telemetry::close_reasons, snapshot.totals.closes));
  metrics.push_back(
      make_reason_metric("upstream_errors_total", "Forwarded requests that failed, by reason",
                         telemetry::upstream_errors, snapshot.totals.upstream_failures));
  return metrics;
}

std::vector<Metric> collect_metrics(const MetricSources& sources) {
  std::vector<Metric> metrics = collect_summary_metrics(sources.snapshot);
  // responses_total has the same counts.
  std::erase_if(metrics, [](const Metric& metric) { return metric.name.starts_with("replies_"); });
  const auto append_metrics = [&](std::vector<Metric> part) {
    std::ranges::move(part, std::back_inserter(metrics));
  };
  append_metrics(collect_limit_metrics(sources.settings));
  append_metrics(collect_response_metrics(sources));
  append_metrics(collect_upstream_metrics(sources.snapshot.upstreams));
  append_metrics(collect_certificate_metrics(sources.snapshot));
  append_metrics(collect_stage_metrics(sources.snapshot));
  append_metrics(collect_process_metrics(sources));
  return metrics;
}

}  // namespace prws::admin
