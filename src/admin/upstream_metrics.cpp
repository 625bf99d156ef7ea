// The metrics of each upstream server.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "prws/admin/metrics.hpp"

namespace prws::admin {
namespace {

using telemetry::UpstreamCounters;

// One address, over all the groups that have it.
struct ServerTotals {
  bool is_up = true;
  std::size_t active_count = 0;
  std::size_t idle_count = 0;
  const UpstreamCounters* counters = nullptr;
};
using TotalsByServer = std::map<std::string, ServerTotals>;

// A name that has no address is listed by its URL, with counters of zero.
TotalsByServer sum_server_reports(std::span<const upstream::ServerReport> reports) {
  static const UpstreamCounters zero_counters;
  TotalsByServer servers;
  for (const upstream::ServerReport& report : reports) {
    ServerTotals& totals = servers[report.address.empty() ? report.url : report.address];
    totals.is_up &= report.state == "up";
    totals.active_count += report.active_count;
    totals.idle_count += report.idle_count;
    totals.counters = report.counters ? report.counters.get() : &zero_counters;
  }
  return servers;
}

Metric make_server_metric(const TotalsByServer& servers, std::string_view name, std::string help,
                          std::uint64_t (*get_value)(const ServerTotals&)) {
  Metric metric{fmt::format("upstream_server_{}", name),
                name.ends_with("_total") ? "counter" : "gauge",
                {"server"},
                std::move(help)};
  for (const auto& [server, totals] : servers) metric.add_point({server}, get_value(totals));
  return metric;
}

Metric make_server_response_metric(const TotalsByServer& servers) {
  Metric metric{"upstream_server_responses_total",
                "counter",
                {"server", "code"},
                "Response heads received from the server, by status class"};
  for (const auto& [server, totals] : servers) {
    unsigned status_class = 1;
    for (const std::uint64_t count : totals.counters->response_counts) {
      if (count > 0) metric.add_point({server, telemetry::format_status_code(status_class)}, count);
      ++status_class;
    }
  }
  return metric;
}

Metric make_server_duration_metric(const TotalsByServer& servers) {
  Metric metric{"upstream_server_response_duration_seconds",
                "histogram",
                {"server", "le"},
                "Time from the start of forwarding a request to the server's response head"};
  for (const auto& [server, totals] : servers) {
    std::vector<Metric::Bucket> buckets;
    buckets.reserve(totals.counters->latency_counts.size());
    for (const std::uint64_t count : totals.counters->latency_counts)
      buckets.push_back({UpstreamCounters::get_latency_limit(buckets.size()), count});
    buckets.back().limit = Duration::max();
    if (std::ranges::max(buckets, {}, &Metric::Bucket::count).count == 0) continue;
    metric.add_histogram({server}, buckets,
                         static_cast<double>(totals.counters->total_latency_us) / 1e6);
  }
  return metric;
}

}  // namespace

std::vector<Metric> collect_upstream_metrics(std::span<const upstream::ServerReport> reports) {
  const TotalsByServer servers = sum_server_reports(reports);
  std::vector<Metric> metrics{
      make_server_metric(servers, "up",
                         "1, or 0 for an upstream server that is down, disabled or unresolved",
                         [](const ServerTotals& s) -> std::uint64_t { return s.is_up ? 1 : 0; }),
      make_server_metric(servers, "active_requests",
                         "Requests in progress at the server, including tunnels",
                         [](const ServerTotals& s) -> std::uint64_t { return s.active_count; }),
      make_server_metric(servers, "idle_connections", "Pooled connections to the server",
                         [](const ServerTotals& s) -> std::uint64_t { return s.idle_count; }),
      make_server_metric(servers, "attempts_total",
                         "Times that the server was selected for a request or a retry",
                         [](const ServerTotals& s) { return s.counters->attempt_count.load(); }),
      make_server_metric(servers, "failures_total",
                         "Attempts that the server failed, other than with an error status",
                         [](const ServerTotals& s) { return s.counters->failure_count.load(); })};
  metrics.push_back(make_server_response_metric(servers));
  metrics.push_back(make_server_duration_metric(servers));
  return metrics;
}

}  // namespace prws::admin
