#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>

#include "prws/engine/concurrency_limiter.hpp"
#include "prws/engine/stage.hpp"
#include "prws/engine/task_pool.hpp"

namespace prws::engine {

class Timer;
class Worker;

using StageId = std::uint8_t;
constexpr std::size_t max_stages = 12;
constexpr unsigned max_threads = 256;

enum class StageKind {
  non_blocking,  // never blocks or runs for long, so any worker may run it inline
  blocking       // runs one task at a time, and only on its own threads
};

struct StageDefinition {
  std::string name;
  StageKind kind = StageKind::non_blocking;
  std::unique_ptr<Stage> stage;
  EventSourceFactory* event_source_factory = nullptr;
};

// A stage with its task pool, its permits and its own workers.
struct StageExecutor : StageDefinition {
  StageExecutor(StageDefinition definition, StageId stage_id);
  ~StageExecutor();

  bool is_runnable() const { return pool.get_depth() > 0 && limiter.has_free_permit(); }

  // Wakes the parked worker with the lowest index, which is the most likely to have a warm cache.
  bool wake_one() const;
  void wake_all() const;
  unsigned count_awake_workers() const;

  const StageId id;
  Timer* controller = nullptr;  // resizes a blocking stage's thread pool

  // A worker is stored before `threads` includes it, and lives as long as the executor.
  std::array<std::unique_ptr<Worker>, max_threads> workers;
  std::atomic<unsigned> threads = 0;

  alignas(64) ConcurrencyLimiter limiter;
  TaskPool pool;
};

}  // namespace prws::engine
