#include "prws/admin/stats_commands.hpp"

#include <fmt/format.h>

#include <cmath>
#include <span>
#include <thread>

#include "prws/admin/metrics.hpp"
#include "prws/cache/response_url.hpp"
#include "prws/http/target.hpp"

namespace prws::admin {
namespace {

double round_to_hundredths(double value) { return std::round(value * 100) / 100; }

// Returns the values of the metrics whose names start with `prefix`, without it or "_total".
Json collect_values(const StatsSnapshot& snapshot, std::string_view prefix) {
  Json all;
  for (const Metric& metric : collect_summary_metrics(snapshot)) {
    if (!metric.name.starts_with(prefix)) continue;
    const std::string name =
        metric.name.substr(prefix.size(), metric.name.rfind("_total") - prefix.size());
    for (const Metric::Point& point : metric.points) {
      (point.label_values.empty() ? all[name] : all[name][point.label_values[0]]) =
          std::llround(point.value);
    }
  }
  return all;
}

// A client may send a character such as | as it is, or percent-encoded.
std::string purge_responses(Control& control, std::string_view text) {
  if (text.find(' ') != text.npos)
    throw std::runtime_error("expected one URL; write a space in it as %20");
  const bool is_prefix = text.ends_with('*');
  const std::string_view url = text.substr(0, text.size() - (is_prefix ? 1 : 0));
  const auto pattern = url.starts_with('/') ? std::string(url) : cache::normalize_response_url(url);
  if (!pattern || (!url.starts_with('/') && url.find('*') < cache::get_url_origin(url).size())) {
    throw std::runtime_error(
        "expected a URL that begins with http:// or https://, or a path that begins with /; only a "
        "* at the end is a wildcard");
  }
  std::size_t count = 0;
  control.access_response_cache([&](cache::ResponseCache& cache) {
    count = cache.purge(*pattern, is_prefix);
    if (const std::string encoded = http::encode_url(*pattern); encoded != *pattern)
      count += cache.purge(encoded, is_prefix);
  });
  std::string message = fmt::format("purged {} URL{}", count, count == 1 ? "" : "s");
  telemetry::log(telemetry::Level::info, "{} for {}", message, text);
  return message;
}

}  // namespace

Json run_stages(Control& control, std::string_view /*arguments*/) {
  const StatsSnapshot before = control.get_stats();
  std::this_thread::sleep_for(250ms);
  const StatsSnapshot after = control.get_stats();
  const std::vector<StageLoad> loads = compute_stage_loads(before, after);
  Json rows;
  for (std::size_t i = 0; i < loads.size(); ++i) {
    const engine::StageReport& stage = after.stages[i];
    rows.push_back({{"stage", stage.name},
                    {"threads", stage.threads},
                    {"queue", stage.queued},
                    {"busy_pct", std::lround(loads[i].busy * 100)},
                    {"wait_us", loads[i].wait / 1us},
                    {"tasks_s", std::lround(loads[i].tasks_per_second)},
                    {"batch", round_to_hundredths(loads[i].batch)},
                    {"wakes_s", std::lround(loads[i].wake_ups_per_second)},
                    {"bottleneck", loads[i].bottleneck}});
  }
  return rows;
}

Json run_threads(Control& control, std::string_view /*arguments*/) {
  const StatsSnapshot snapshot = control.get_stats();
  Json rows;
  for (const engine::StageReport& home_stage : snapshot.stages) {
    for (const engine::ThreadReport& thread :
         std::span(home_stage.thread_reports).first(home_stage.threads)) {
      Json& row = rows.emplace_back(Json{{"thread", thread.name}});
      for (std::size_t i = 0; i < thread.work.size(); ++i) {
        row[snapshot.stages[i].name] = thread.work[i].tasks;
      }
    }
  }
  return rows;
}

Json run_stats(Control& control, std::string_view /*arguments*/) {
  const StatsSnapshot snapshot = control.get_stats();
  Json all{{"pid", snapshot.pid}};
  all.update(collect_values(snapshot, ""));
  for (const auto& [name, fraction] :
       {std::pair("p50", 0.5), {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}}) {
    all["latency_us"][name] =
        telemetry::compute_percentile(snapshot.totals.latencies, fraction) / 1us;
  }
  return all;
}

Json run_cache(Control& control, std::string_view action) {
  if (action == "purge") {
    control.purge_cache();
    return "cache purged";
  }
  if (action.starts_with("purge "))
    return purge_responses(control, util::trim_whitespace(action.substr(6)));
  if (!action.empty() && action != "stats") throw std::runtime_error("usage: cache [purge [URL]]");
  const config::Settings settings = control.get_settings();
  const StatsSnapshot snapshot = control.get_stats();
  Json all = collect_values(snapshot, "cache_");
  all.update({{"max_bytes", settings.cache_bytes},
              {"max_entries", settings.cache_entries},
              {"max_descriptors", settings.cache_descriptors}});
  all["responses"] = collect_values(snapshot, "response_cache_");
  all["responses"]["max_bytes"] = settings.response_cache_bytes;
  return all;
}

Json run_sample(Control& control, std::string_view /*arguments*/) {
  return Json::parse(serialize_snapshot(control.get_stats()));
}

}  // namespace prws::admin
