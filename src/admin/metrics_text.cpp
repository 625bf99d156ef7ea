// Prometheus's text format.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "prws/admin/metrics.hpp"

namespace prws::admin {
namespace {

// Prometheus rejects a whole scrape for one invalid byte, and a file's name can have any.
std::string replace_invalid_utf8(const std::string& text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return text;
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace))
      .get<std::string>();
}

void append_label_value(std::string& text, const std::string& value) {
  text += '"';
  for (const char c : replace_invalid_utf8(value)) {
    if (c == '"' || c == '\\' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  text += '"';
}

void append_point(std::string& text, const Metric& metric, const Metric::Point& point) {
  text.append(metric.prefix).append(metric.name).append(point.suffix);
  for (std::size_t i = 0; i < point.label_values.size(); ++i) {
    text.append(i == 0 ? "{" : ",").append(metric.label_names.at(i)).append("=");
    append_label_value(text, point.label_values[i]);
  }
  text += fmt::format("{} {}\n", point.label_values.empty() ? "" : "}", point.value);
}

}  // namespace

void Metric::add_histogram(const std::vector<std::string>& label_values,
                           std::span<const Bucket> buckets, double sum_seconds) {
  double cumulative_count = 0;
  for (const auto [limit, count] : buckets) {
    cumulative_count += static_cast<double>(count);
    points.push_back({label_values, cumulative_count, "_bucket"});
    points.back().label_values.push_back(
        limit == Duration::max() ? "+Inf" : fmt::format("{}", to_seconds(limit)));
  }
  points.push_back({label_values, sum_seconds, "_sum"});
  points.push_back({label_values, cumulative_count, "_count"});
}

std::string format_prometheus_text(std::span<const Metric> metrics) {
  std::string text;
  for (const Metric& metric : metrics) {
    text += fmt::format("# HELP {0}{1} {2}\n# TYPE {0}{1} {3}\n", metric.prefix, metric.name,
                        metric.help, metric.type);
    for (const Metric::Point& point : metric.points) append_point(text, metric, point);
  }
  return text;
}

}  // namespace prws::admin
