#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "prws/admin/top.hpp"

namespace prws::admin {
namespace {

using telemetry::Counter;

constexpr std::string_view bold = "\x1b[1m";
constexpr std::string_view dim = "\x1b[2m";
constexpr std::string_view reverse = "\x1b[7m";
constexpr std::string_view red = "\x1b[31m";

constexpr std::size_t wide_layout_columns = 80;

// On a short screen, the lines with the lowest priority are dropped first.
enum class Priority { blank, legend, keys, detail, heading, traffic, stage, selected_stage };

struct Line {
  std::string text;
  Priority priority = Priority::blank;
  std::string style = {};
};

// Each line of both legends fits in 60 columns, and the full one in 24 rows.
constexpr auto short_legend = std::to_array<std::string_view>(
    {"busy: thread utilisation   wait: mean time in the queue",
     "⇄ blocking stage   ◀ bottleneck   auto: pool resizes itself"});
constexpr auto full_legend = std::to_array<std::string_view>(
    {"Rates are means over the last 1.5 s.", "",
     "latency     From the request head to the last byte sent",
     "errors/s    Responses with a 4xx or 5xx status",
     "bytes/s     Read from clients, and written to them", "hit rate    Of the file cache",
     "responses/s Of the response cache, if it is in use",
     "blocks      Buffers for connections that are in a stage", "",
     "threads     The concurrency limit; auto resizes itself",
     "queue       Tasks that wait for the stage", "busy        Utilisation of the stage's threads",
     "wait        Mean time of a task in the queue", "tasks/s     Tasks completed",
     "batch       Tasks processed together", "┌ ├ └       The stages of a request, in order",
     "⇄           A stage that may block, on its own threads",
     "◀           The longest queue of those at least 50% busy"});

std::string format_count(double value) {
  if (value < 10'000) return fmt::format("{:.0f}", value);
  return value < 1e6 ? fmt::format("{:.1f}k", value / 1e3) : fmt::format("{:.2f}M", value / 1e6);
}

std::string format_byte_count(double value) {
  constexpr auto units = std::to_array<std::string_view>({"B", "KiB", "MiB", "GiB", "TiB"});
  std::size_t index = 0;
  for (; value >= 1000 && index + 1 < units.size(); ++index) value /= 1024;
  return fmt::format("{:.{}f} {}", value, index == 0 ? 0 : 1, units[index]);
}

std::string format_percentage(double part, double total) {
  return total > 0 ? fmt::format("{:.1f}%", 100 * part / total) : "-";
}

std::string format_bar(double fraction, std::size_t width) {
  const auto filled = static_cast<std::size_t>(std::lround(fraction * static_cast<double>(width)));
  std::string text;
  for (std::size_t i = 0; i < width; ++i) text += i < filled ? "█" : "·";
  return text;
}

// The counter's increase per second.
double get_rate(const TopView& view, Counter counter) {
  const auto index = static_cast<std::size_t>(counter);
  return static_cast<double>(view.after.totals.events[index] - view.before.totals.events[index]) /
         std::max(to_seconds(view.after.uptime - view.before.uptime), 1e-3);
}

void add_title(std::vector<Line>& lines, const StatsSnapshot& snapshot) {
  const long uptime_seconds = snapshot.uptime / 1s;
  lines.push_back({fmt::format("prws  pid {}  up {}:{:02}:{:02}  handoff {}{}", snapshot.pid,
                               uptime_seconds / 3600, uptime_seconds / 60 % 60, uptime_seconds % 60,
                               snapshot.handoff, snapshot.ready ? "" : "  DRAINING"),
                   Priority::detail, std::string(bold)});
  lines.emplace_back();
}

std::string format_latencies(const TopView& view) {
  auto counts = view.after.totals.latencies;
  std::ranges::transform(counts, view.before.totals.latencies, counts.begin(), std::minus());
  const auto format_percentile = [&](double fraction) {
    return get_rate(view, Counter::requests) > 0
               ? format_duration(telemetry::compute_percentile(counts, fraction))
               : "-";
  };
  return fmt::format("p50 {}  p90 {}  p99 {}", format_percentile(0.5), format_percentile(0.9),
                     format_percentile(0.99));
}

void add_traffic(std::vector<Line>& lines, const TopView& view, std::size_t columns) {
  const auto add_line = [&](std::string_view name, const std::string& text,
                            std::string_view style = {}) {
    lines.push_back({fmt::format("{:<12}{}", name, text), Priority::traffic, std::string(style)});
  };
  const double request_rate = get_rate(view, Counter::requests);
  if (columns >= wide_layout_columns) {
    add_line("requests/s", fmt::format("{:<10}{:<9}{}", format_count(request_rate), "latency",
                                       format_latencies(view)));
  } else {
    add_line("requests/s", format_count(request_rate));
    add_line("latency", format_latencies(view));
  }
  const auto format_errors = [&](Counter counter) {
    const double rate = get_rate(view, counter);
    const std::string count =
        rate > 0 && rate < 10 ? fmt::format("{:.1f}", rate) : format_count(rate);
    return rate > 0 ? fmt::format("{} ({})", count,
                                  format_percentage(rate, std::max(rate, request_rate)))
                    : count;
  };
  add_line("errors/s",
           fmt::format("4xx {:<14} 5xx {}", format_errors(Counter::replies_4xx),
                       format_errors(Counter::replies_5xx)),
           get_rate(view, Counter::replies_5xx) > 0 ? red : "");
  add_line("bytes/s", fmt::format("in  {:<14} out {}",
                                  format_byte_count(get_rate(view, Counter::received_bytes)),
                                  format_byte_count(get_rate(view, Counter::sent_bytes))));
}

void add_resources(std::vector<Line>& lines, const TopView& view) {
  const stages::Gauges& gauges = view.after.gauges;
  const double hit_rate = get_rate(view, Counter::cache_hits);
  lines.push_back(
      {fmt::format("{:<12}{:<10}{:<9}{} entries, {}", "hit rate",
                   format_percentage(hit_rate, hit_rate + get_rate(view, Counter::cache_misses)),
                   "cache", gauges.cache.entries,
                   format_byte_count(static_cast<double>(gauges.cache.bytes))),
       Priority::detail});
  if (gauges.response_cache.entries > 0) {
    const double hits = get_rate(view, Counter::response_cache_hits) +
                        get_rate(view, Counter::response_cache_stale_hits) +
                        get_rate(view, Counter::response_cache_collapsed);
    const double misses = get_rate(view, Counter::response_cache_misses) +
                          get_rate(view, Counter::response_cache_revalidations);
    lines.push_back(
        {fmt::format("{:<12}hit {}  miss {}  bypass {}  {}", "responses/s", format_count(hits),
                     format_count(misses),
                     format_count(get_rate(view, Counter::response_cache_bypasses)),
                     format_byte_count(static_cast<double>(gauges.response_cache.bytes))),
         Priority::detail});
  }
  lines.push_back({fmt::format("{:<12}{:<10}{:<9}{} free of {}", "connections", gauges.connections,
                               "blocks", gauges.free_blocks, gauges.blocks),
                   Priority::detail});
  lines.emplace_back();
}

// The main path runs from accept to `last_stage`. The blocking stages branch off it.
std::string_view get_tree_prefix(std::string_view stage, std::string_view last_stage) {
  if (stage == "accept") return "┌ ";
  if (stage == last_stage) return "└ ";
  if (stage == "file") return "│⇄ ";
  return stage == "read" || stage == "parse" || stage == "lookup" || stage == "upstream" ||
                 stage == "send"
             ? "├ "
             : " ⇄ ";
}

void add_stages(std::vector<Line>& lines, const TopView& view, std::size_t columns) {
  const bool is_wide = columns >= wide_layout_columns;
  // The width of a row without its bar, in the layouts that have the tasks/s column.
  const std::size_t text_width = is_wide ? 70 : 51;
  const bool shows_tasks = columns >= text_width;
  const std::size_t bar_width =
      shows_tasks ? std::min<std::size_t>(columns - text_width, is_wide ? 40 : 20) : 0;
  const auto format_row = [&](auto name, auto threads, auto queue, auto busy, auto wait, auto tasks,
                              auto batch, auto end) {
    return fmt::format("{:<12}{:>7}{:>6}  {:<{}}{:>8}{}{}{}", name, threads, queue, busy,
                       bar_width + 5, wait, shows_tasks ? fmt::format("{:>9}", tasks) : "",
                       is_wide ? fmt::format("{:>6}", batch) : "", end);
  };
  lines.push_back(
      {format_row("  stage", "threads", "queue", "busy", "wait", "tasks/s", "batch", ""),
       Priority::heading, std::string(dim)});

  // A server of an earlier release has no finalize stage.
  const bool has_finalize =
      std::ranges::count(view.after.stages, "finalize", &engine::StageReport::name) > 0;
  const std::string_view mark = is_wide ? " ◀ bottleneck" : " ◀";
  const std::vector<StageLoad> loads = compute_stage_loads(view.before, view.after);
  for (std::size_t i = 0; i < loads.size(); ++i) {
    const engine::StageReport& stage = view.after.stages[i];
    const StageLoad& load = loads[i];
    lines.push_back(
        {format_row(
             fmt::format("{}{}", get_tree_prefix(stage.name, has_finalize ? "finalize" : "send"),
                         stage.name),
             fmt::format("{}{}", stage.is_auto_scaled ? "auto " : "", stage.threads), stage.queued,
             fmt::format("{}{:>4.0f}%", format_bar(load.busy, bar_width), 100 * load.busy),
             format_duration(load.wait), format_count(load.tasks_per_second),
             fmt::format("{:.1f}", load.batch), load.bottleneck ? mark : ""),
         i == view.selected ? Priority::selected_stage : Priority::stage,
         fmt::format("{}{}", i == view.selected ? reverse : "", load.bottleneck ? red : "")});
  }
}

}  // namespace

std::vector<std::string> render_top(const TopView& view, os::Terminal::Size size) {
  std::vector<Line> lines;
  add_title(lines, view.after);
  if (view.shows_legend) {
    for (const std::string_view text : full_legend)
      lines.push_back({std::string(text), text.empty() ? Priority::blank : Priority::heading});
    lines.emplace_back();
    lines.push_back({"? back   q quit", Priority::traffic, std::string(dim)});
  } else {
    add_traffic(lines, view, size.columns);
    add_resources(lines, view);
    add_stages(lines, view, size.columns);
    lines.emplace_back();
    for (const std::string_view text : short_legend)
      lines.push_back({std::string(text), Priority::legend, std::string(dim)});
    lines.push_back(
        {"↑↓ stage   +/- thread   a auto   ? legend   q quit", Priority::keys, std::string(dim)});
  }
  // A long message wraps onto a second line.
  const std::string message = telemetry::escape_control_characters(view.message);
  for (std::size_t offset = 0; offset < std::min(message.size(), 2 * size.columns);
       offset += size.columns) {
    lines.push_back({message.substr(offset, size.columns), Priority::heading});
  }
  while (lines.size() > std::max<std::size_t>(size.rows, 1)) {
    lines.erase(std::ranges::min_element(lines, {}, &Line::priority));
  }

  std::vector<std::string> screen;
  screen.reserve(lines.size());
  for (const Line& line : lines) {
    screen.push_back(fmt::format("{}{:.{}}", line.style, line.text, size.columns));
  }
  return screen;
}

}  // namespace prws::admin
