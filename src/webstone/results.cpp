#include "prws/webstone/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

namespace prws::webstone {
namespace {

struct Column {
  std::string_view key;
  std::string_view title;
  int decimals = 0;
  double value = 0;
};

double get_percentile_ms(const std::vector<Duration>& sorted, double share) {
  const auto rank = static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size())));
  return sorted.empty() ? 0 : to_seconds(sorted[rank - 1]) * 1000;
}

std::vector<Column> compute_columns(Result& result) {
  std::vector<Duration>& times = result.stats.response_times;
  std::ranges::sort(times);
  const double seconds = to_seconds(result.time);
  const auto per_second = [seconds](std::uint64_t count) {
    return static_cast<double>(count) / seconds;
  };
  const double total_response_time = to_seconds(std::reduce(times.begin(), times.end()));
  return {
      result.load.rate > 0
          ? Column{"rate", "rate", 0, result.load.rate}
          : Column{"clients", "clients", 0, static_cast<double>(result.load.clients)},
      {"connections_per_second", "conn/s", 1, per_second(times.size())},
      {"errors_per_second", "error/s", 1,
       per_second(std::reduce(result.stats.failures.begin(), result.stats.failures.end()))},
      {"mbit_per_second", "Mbit/s", 1, per_second(result.stats.bytes * 8) / (1 << 20)},
      {"mean_ms", "mean ms", 2,
       times.empty() ? 0 : total_response_time * 1000 / static_cast<double>(times.size())},
      {"p50_ms", "p50", 2, get_percentile_ms(times, 0.5)},
      {"p90_ms", "p90", 2, get_percentile_ms(times, 0.9)},
      {"p99_ms", "p99", 2, get_percentile_ms(times, 0.99)},
      {"max_ms", "max", 2, get_percentile_ms(times, 1)},
      {"load_factor", "Little", 1, total_response_time / seconds},
  };
}

}  // namespace

void RequestStats::add(const RequestStats& other) {
  response_times.insert(response_times.end(), other.response_times.begin(),
                        other.response_times.end());
  bytes += other.bytes;
  started_count += other.started_count;
  stalled_count += other.stalled_count;
  std::ranges::transform(failures, other.failures, failures.begin(), std::plus());
  if (first_failure.empty()) first_failure = other.first_failure;
}

std::string format_table_header(const Load& load) {
  Result blank{load, 1s, {}};
  std::string line;
  for (const Column& column : compute_columns(blank)) line += fmt::format(" {:>7}", column.title);
  return line;
}

std::string format_table_row(Result& result) {
  std::string line;
  for (const Column& column : compute_columns(result)) {
    line += fmt::format(" {:7.{}f}", column.value, column.decimals);
  }
  return line;
}

std::string format_json_row(Result& result) {
  nlohmann::ordered_json row;
  for (const Column& column : compute_columns(result)) row[std::string(column.key)] = column.value;
  if (result.load.clients > 0) row["clients"] = result.load.clients;
  row["seconds"] = to_seconds(result.time);
  row["replies"] = result.stats.response_times.size();
  row["begun"] = result.stats.started_count;
  row["stuck"] = result.stats.stalled_count;
  row["held"] = result.idle_count;
  for (std::size_t i = 0; i < failure_names.size(); ++i) {
    row["errors"][std::string(failure_names[i])] = result.stats.failures[i];
  }
  return row.dump();
}

std::string format_failures(const RequestStats& stats) {
  std::string counts;
  for (std::size_t i = 0; i < failure_names.size(); ++i) {
    if (stats.failures[i] > 0) {
      counts += fmt::format("{} {}, ", stats.failures[i], failure_names[i]);
    }
  }
  return fmt::format("{}such as {}", counts, stats.first_failure);
}

std::vector<std::string> list_warnings(const Result& result, std::size_t expected_idle_count) {
  const RequestStats& stats = result.stats;
  std::vector<std::string> warnings;
  if (!stats.first_failure.empty()) {
    warnings.push_back("errors: " + format_failures(stats));
  } else if (stats.response_times.empty()) {
    warnings.emplace_back("no request finished in this step");
  }
  if (stats.stalled_count > 0) {
    warnings.push_back(
        fmt::format("{} requests were in progress for over half the step, and are not counted",
                    stats.stalled_count));
  }
  if (static_cast<double>(stats.started_count + 1) <
      0.95 * result.load.rate * to_seconds(result.time)) {
    warnings.push_back(fmt::format(
        "this client could not reach {} requests per second: try --threads", result.load.rate));
  }
  if (result.idle_count < expected_idle_count) {
    warnings.push_back(
        fmt::format("only {} of {} connections were open", result.idle_count, expected_idle_count));
  }
  return warnings;
}

}  // namespace prws::webstone
