#include "prws/admin/stats_snapshot.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace prws::admin {

std::vector<StageLoad> compute_stage_loads(const StatsSnapshot& before,
                                           const StatsSnapshot& after) {
  const double seconds = std::max(to_seconds(after.uptime - before.uptime), 1e-3);
  std::vector<StageLoad> loads;
  std::vector<double> scores;
  for (std::size_t i = 0; i < after.stages.size(); ++i) {
    const engine::StageReport& previous = before.stages.at(i);
    const engine::StageReport& current = after.stages[i];
    const auto tasks = static_cast<double>(current.work.tasks - previous.work.tasks);
    const auto batches = static_cast<double>(current.work.batches - previous.work.batches);
    const double waited = to_seconds(current.work.waited - previous.work.waited);
    // Busy time is recorded when a batch ends, so long tasks appear only as permits that are in use
    // in both snapshots.
    const double mean_active_count = std::max<double>(
        to_seconds(current.work.busy - previous.work.busy) / seconds,
        batches < 8 * current.threads ? std::min(previous.active_count, current.active_count) : 0);
    StageLoad& load = loads.emplace_back();
    load.busy = std::min(mean_active_count / std::max(current.threads, 1U), 1.0);
    load.tasks_per_second = tasks / seconds;
    load.wake_ups_per_second = static_cast<double>(current.wake_ups - previous.wake_ups) / seconds;
    load.batch = tasks / std::max(batches, 1.0);
    load.wait = std::chrono::duration_cast<Duration>(waited / std::max(tasks, 1.0) * 1.0s);

    // A stage is a bottleneck candidate if its utilization is at least 50%, and ranks higher with a
    // longer queue. No request waits for the compress stage, and hardly any for the monitor stage.
    const double queue =
        std::max(waited / seconds, static_cast<double>(std::min(previous.queued, current.queued)));
    scores.push_back(load.busy >= 0.5 && current.name != "compress" && current.name != "monitor"
                         ? load.busy + queue
                         : 0);
  }
  if (const auto highest = std::ranges::max_element(scores);
      highest != scores.end() && *highest > 0) {
    loads[static_cast<std::size_t>(highest - scores.begin())].bottleneck = true;
  }
  return loads;
}

std::string format_duration(Duration duration) {
  if (duration < 1ms) return fmt::format("{}us", duration / 1us);
  return duration < 1s ? fmt::format("{:.1f}ms", to_seconds(duration) * 1000)
                       : fmt::format("{:.1f}s", to_seconds(duration));
}

}  // namespace prws::admin
