// Ends each pass: logs the finished streams, parks or closes the connection, and frees the block.

#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

class FinalizeStage final : public engine::Stage {
 public:
  explicit FinalizeStage(Context context) : connections_(context.connections) {}

  void run(engine::Batch& batch, Instant now) override {
    connections_.finalize_blocks(std::exchange(batch, {}), now);
  }

 private:
  server::ConnectionManager& connections_;
};

}  // namespace

std::unique_ptr<engine::Stage> create_finalize_stage(Context context) {
  return std::make_unique<FinalizeStage>(context);
}

}  // namespace prws::stages
