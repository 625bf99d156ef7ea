#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "prws/engine/engine.hpp"

namespace prws::config {

// What `threads = "auto"` gives a stage.
struct Sizing {
  engine::ThreadPoolConfig (*get_pool_config)(unsigned cores);
  std::string_view help;
};

inline constexpr Sizing single_thread{[](unsigned) { return engine::ThreadPoolConfig{1}; },
                                      "The resource manager always has one thread."};
inline constexpr Sizing per_core{[](unsigned cores) { return engine::ThreadPoolConfig{cores}; },
                                 "Threads. \"auto\" is one for each usable core."};
inline constexpr Sizing io_bound{
    [](unsigned cores) {
      return engine::ThreadPoolConfig{std::clamp(cores, 2U, 8U), 64};
    },
    "Threads. \"auto\" starts with 2 to 8, and grows to 64 while jobs wait for a disk."};
inline constexpr Sizing network_bound{
    [](unsigned) {
      return engine::ThreadPoolConfig{1, 64};
    },
    "Threads. \"auto\" starts with 1, and grows to 64 while DNS lookups or health checks wait."};
inline constexpr Sizing cpu_bound{
    [](unsigned cores) {
      return engine::ThreadPoolConfig{1, cores / 2};
    },
    "Threads. \"auto\" starts with 1, and grows to half the cores while jobs are queued."};

struct StageRow {
  std::string_view name;
  engine::StageKind kind;
  const Sizing* sizing;
  int nice = 0;  // open connections come before handshakes, and both before background work
};

// A stage's id is its index in this table. Its options, threads and reports all follow from its
// row.
inline constexpr auto stage_table = std::to_array<StageRow>({
    {"accept", engine::StageKind::non_blocking, &per_core},
    {"read", engine::StageKind::non_blocking, &per_core},
    {"parse", engine::StageKind::non_blocking, &per_core},
    {"lookup", engine::StageKind::non_blocking, &single_thread},
    {"file", engine::StageKind::blocking, &io_bound},
    {"upstream", engine::StageKind::non_blocking, &per_core},
    {"send", engine::StageKind::non_blocking, &per_core},
    {"finalize", engine::StageKind::non_blocking, &per_core},
    {"compress", engine::StageKind::blocking, &cpu_bound, 10},
    {"auth", engine::StageKind::blocking, &cpu_bound},
    {"handshake", engine::StageKind::blocking, &per_core, 5},
    {"monitor", engine::StageKind::blocking, &network_bound},
});
static_assert(stage_table.size() <= engine::max_stages);

consteval engine::StageId get_stage_id(std::string_view name) {
  const auto* const found = std::ranges::find(stage_table, name, &StageRow::name);
  return found != stage_table.end() ? static_cast<engine::StageId>(found - stage_table.begin())
                                    : throw "no such stage";
}

}  // namespace prws::config
