// The metrics of responses to clients.

#include <map>
#include <numeric>

#include "prws/admin/metrics.hpp"

namespace prws::admin {
namespace {

// Returns nullopt for a site that a reload has removed.
std::optional<std::string> find_site_label(const routing::Router& router, std::uint64_t site_id) {
  const routing::VirtualHost* site = router.find_by_id(site_id);
  if (site == nullptr && site_id != telemetry::no_site_id) return std::nullopt;
  // Only an internal site has no hosts.
  if (site == nullptr || site->hosts.empty()) return "_none";
  return site->name.empty() ? "_default" : site->name;
}

Metric make_response_count_metric(const MetricSources& sources) {
  // Several sites can have one label, and a series must not be repeated.
  std::map<std::pair<std::string, unsigned>, std::uint64_t> counts;
  for (const auto& [key, count] : sources.response_counts) {
    if (auto label = find_site_label(*sources.settings.sites, key.first))
      counts[{*std::move(label), key.second}] += count;
  }
  Metric metric{"responses_total",
                "counter",
                {"site", "code"},
                "Responses, complete or not, by site and status code"};
  for (const auto& [key, count] : counts)
    metric.add_point({key.first, telemetry::format_status_code(key.second)}, count);
  return metric;
}

// The limits are those of the internal histogram, two for each doubling: 16 us, 24 us, 32 us...
Metric make_request_duration_metric(const telemetry::Totals& totals) {
  const auto& counts = totals.latencies;
  std::vector<Metric::Bucket> buckets;
  std::size_t begin = 0;
  const auto add_bucket = [&](std::size_t end, Duration limit) {
    buckets.push_back({limit, std::reduce(counts.begin() + begin, counts.begin() + end)});
    begin = end;
  };
  for (std::size_t end = telemetry::get_bucket_index(16us);
       telemetry::get_bucket_limit(end - 1) < 2min; end += 2) {
    add_bucket(end, telemetry::get_bucket_limit(end - 1));
  }
  add_bucket(counts.size(), Duration::max());

  Metric metric{"request_duration_seconds",
                "histogram",
                {"le"},
                "Time from the end of a request's headers to the last byte of its response"};
  metric.add_histogram({}, buckets, static_cast<double>(totals.latency_ns) / 1e9);
  return metric;
}

}  // namespace

std::vector<Metric> collect_response_metrics(const MetricSources& sources) {
  std::vector<Metric> metrics;
  metrics.push_back(make_response_count_metric(sources));
  metrics.push_back(make_request_duration_metric(sources.snapshot.totals));
  return metrics;
}

}  // namespace prws::admin
