#pragma once

#include <gmock/gmock.h>

#include <deque>

#include "../../manual_pipeline.hpp"
#include "prws/os/process.hpp"

namespace prws::test {

class StageTest : public testing::Test, public ManualPipeline {
 protected:
  ~StageTest() override;

  static server::Block& get_first_block(const Batch& batch) {
    return *batch.as_range<server::Block>();
  }

  // Connects a client, sends `input`, and runs the accept stage.
  Batch accept_client(const std::string& input) {
    clients.emplace_back(port.get_number()).send(input);
    os::wait_for_input(port.socket.get(), Instant::max());
    Batch batch;
    run_stage(*accept, batch);
    return batch;
  }

  void serve_until_closed(Batch batch) {
    for (complete_passes(std::move(batch)); connections.get_open_count() > 0;)
      complete_passes(collect_passes());
  }

  void load_into_cache(const std::string& target) {
    serve_until_closed(accept_client("HEAD " + target + " HTTP/1.0\r\n\r\n"));
  }

  std::deque<Client> clients;
};

}  // namespace prws::test
