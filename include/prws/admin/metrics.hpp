#pragma once

#include <span>
#include <string>
#include <vector>

#include "prws/admin/control.hpp"
#include "prws/telemetry/process_stats.hpp"
#include "prws/telemetry/response_counts.hpp"

namespace prws::admin {

struct Metric {
  struct Point {
    std::vector<std::string> label_values;  // for the first of `label_names`, in their order
    double value = 0;
    std::string_view suffix = {};  // appended to the name, for a histogram
  };

  struct Bucket {
    Duration limit;  // Duration::max() for the last one
    std::uint64_t count = 0;
  };

  void add_point(std::vector<std::string> label_values, auto value) {
    points.push_back({std::move(label_values), static_cast<double>(value)});
  }

  // `label_values` omits the last label, "le". The counts of `buckets` are not cumulative.
  void add_histogram(const std::vector<std::string>& label_values, std::span<const Bucket> buckets,
                     double sum_seconds);

  std::string name;  // without `prefix`
  std::string_view type;
  std::vector<std::string_view> label_names;
  std::string help;
  std::vector<Point> points = {};
  std::string_view prefix = "prws_";
};

// A metric with no labels.
Metric make_metric(std::string name, std::string_view type, std::string help, auto value) {
  Metric metric{std::move(name), type, {}, std::move(help)};
  metric.add_point({}, value);
  return metric;
}

// What a scrape reads. `prws top` and /ready read only the snapshot, which costs less.
struct MetricSources {
  StatsSnapshot snapshot;
  config::Settings settings;
  telemetry::ResponseCounts response_counts;
  telemetry::ProcessStats process;
  telemetry::ReloadStatus reload;
};

MetricSources read_metric_sources(const Control& control);

// The gauges and counters of `prws ctl stats`. Each has at most one label, with fixed values.
std::vector<Metric> collect_summary_metrics(const StatsSnapshot& snapshot);

// Every metric of /metrics and of the reference. The names are a public interface.
std::vector<Metric> collect_metrics(const MetricSources& sources);

// Parts of `collect_metrics`.
std::vector<Metric> collect_response_metrics(const MetricSources& sources);
std::vector<Metric> collect_upstream_metrics(std::span<const upstream::ServerReport> reports);
std::vector<Metric> collect_process_metrics(const MetricSources& sources);

// Version 0.0.4 of Prometheus's text format.
std::string format_prometheus_text(std::span<const Metric> metrics);

}  // namespace prws::admin
