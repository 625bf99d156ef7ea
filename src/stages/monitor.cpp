// Runs the DNS lookups and health checks of upstream groups, which block on the network.

#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

class MonitorStage final : public engine::Stage {
 public:
  void run(engine::Batch& batch, Instant /*now*/) override {
    while (!batch.empty())
      std::unique_ptr<upstream::MonitorJob>(&batch.pop<upstream::MonitorJob>())->run();
  }
};

}  // namespace

std::unique_ptr<engine::Stage> create_monitor_stage() { return std::make_unique<MonitorStage>(); }

}  // namespace prws::stages
