// The JSON of `prws ctl sample`. Its keys are a public interface, and `prws top` reads it from
// servers of other releases: add keys, but do not rename or remove any.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "prws/admin/stats_snapshot.hpp"

namespace prws::admin {
namespace {

// Each overload calls `map(key, field)` for the fields of one type, for both reading and writing.
void map_fields(engine::StageStats& stats, auto map) {
  map("batches", stats.batches);
  map("tasks", stats.tasks);
  map("busy", stats.busy);
  map("waited", stats.waited);
  map("most_seated", stats.max_active_count);
}

void map_fields(engine::ThreadReport& thread, auto map) {
  map("name", thread.name);
  map("work", thread.work);
}

void map_fields(engine::StageReport& stage, auto map) {
  map("name", stage.name);
  map("threads", stage.threads);
  map("elastic", stage.is_auto_scaled);
  map("nice", stage.nice);
  map("queued", stage.queued);
  map("seated", stage.active_count);
  map("wake_ups", stage.wake_ups);
  map("work", stage.work);
  map("own_threads", stage.thread_reports);
}

void map_fields(telemetry::Totals& totals, auto map) {
  map("events", totals.events);
  map("closes", totals.closes);
  map("latencies", totals.latencies);
  map("latency_ns", totals.latency_ns);
}

void map_fields(tls::CertificateInfo& certificate, auto map) {
  map("file", certificate.file);
  map("names", certificate.names);
  map("expires", certificate.expires);
  map("problem", certificate.problem);
}

void map_fields(cache::CacheUsage& usage, auto map) {
  map("bytes", usage.bytes);
  map("entries", usage.entries);
  map("descriptors", usage.descriptors);
}

void map_fields(stages::Gauges& gauges, auto map) {
  map("connections", gauges.connections);
  map("backlog_bytes", gauges.connection_memory_bytes);
  map("blocks", gauges.blocks);
  map("free_blocks", gauges.free_blocks);
  map("cache", gauges.cache);
  map("response_cache", gauges.response_cache);
}

void map_fields(StatsSnapshot& snapshot, auto map) {
  map("pid", snapshot.pid);
  map("uptime", snapshot.uptime);
  map("ready", snapshot.ready);
  map("handoff", snapshot.handoff);
  map("totals", snapshot.totals);
  map("gauges", snapshot.gauges);
  map("stages", snapshot.stages);
  map("certificates", snapshot.certificates);
}

template <class Value>
concept JsonScalar = std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>;

template <class Value>
nlohmann::json encode_value(Value& value) {
  if constexpr (JsonScalar<Value>) {
    return value;
  } else if constexpr (std::is_same_v<Value, Duration>) {
    return value / 1ns;
  } else if constexpr (std::ranges::range<Value>) {
    auto array = nlohmann::json::array();
    for (auto& element : value) array.push_back(encode_value(element));
    return array;
  } else {
    nlohmann::json object;
    map_fields(value, [&](const char* key, auto& field) { object[key] = encode_value(field); });
    return object;
  }
}

template <class Value>
void decode_value(const nlohmann::json& json, Value& value) {
  if constexpr (JsonScalar<Value>) {
    json.get_to(value);
  } else if constexpr (std::is_same_v<Value, Duration>) {
    value = json.get<std::int64_t>() * 1ns;
  } else if constexpr (std::ranges::range<Value>) {
    if constexpr (requires { value.resize(0); }) value.resize(json.size());
    // Another release may have more or fewer counters than the fixed-size arrays.
    for (std::size_t i = 0; i < std::min(json.size(), value.size()); ++i) {
      decode_value(json[i], value[i]);
    }
  } else {
    // An earlier release has fewer keys.
    map_fields(value, [&](const char* key, auto& field) {
      if (json.contains(key)) decode_value(json[key], field);
    });
  }
}

}  // namespace

std::string serialize_snapshot(StatsSnapshot snapshot) {
  return encode_value(snapshot).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

StatsSnapshot parse_snapshot(std::string_view json_text) {
  StatsSnapshot snapshot;
  decode_value(nlohmann::json::parse(json_text), snapshot);
  return snapshot;
}

}  // namespace prws::admin
