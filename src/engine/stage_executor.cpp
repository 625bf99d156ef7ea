#include "prws/engine/stage_executor.hpp"

#include <algorithm>
#include <span>

#include "prws/engine/worker.hpp"

namespace prws::engine {

StageExecutor::StageExecutor(StageDefinition definition, StageId stage_id)
    : StageDefinition(std::move(definition)), id(stage_id) {}
StageExecutor::~StageExecutor() = default;

bool StageExecutor::wake_one() const {
  return std::ranges::any_of(std::span(workers).first(threads), &Worker::wake);
}

void StageExecutor::wake_all() const {
  for (const auto& worker : std::span(workers).first(threads)) worker->wake();
}

unsigned StageExecutor::count_awake_workers() const {
  return static_cast<unsigned>(
      std::ranges::count(std::span(workers).first(threads), false, &Worker::is_parked));
}

}  // namespace prws::engine
