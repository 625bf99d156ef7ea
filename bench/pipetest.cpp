// Passes one byte around a ring of pipes that a poller watches. The reported time is for one hop.

#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "prws/os/machine.hpp"
#include "prws/os/poller.hpp"
#include "prws/os/process.hpp"

namespace prws {
namespace {

void run_pipetest(benchmark::State& state, os::Mechanism mechanism) {
  const std::vector<os::Pipe> pipes(state.range());
  const auto poller = os::make_poller({mechanism});
  std::vector<int> next_write_end(pipes.back().write_end.get());  // indexed by read end
  for (std::size_t i = 0; i < pipes.size(); ++i) {
    const int read_end = pipes[i].read_end.get();
    ::fcntl(read_end, F_SETFL, O_NONBLOCK);
    next_write_end.at(read_end) = pipes[(i + 1) % pipes.size()].write_end.get();
    poller->add(read_end, os::readable);
  }
  poller->wait(0s);
  os::write_all(pipes[0].write_end.get(), "t");

  for ([[maybe_unused]] auto iteration : state) {
    int token_fd = -1;
    while (token_fd < 0) {
      for (const os::Readiness& ready : poller->wait(os::no_timeout)) {
        if (char token = 0; ::read(ready.fd, &token, 1) == 1) token_fd = ready.fd;
      }
    }
    os::write_all(next_write_end[token_fd], "t");
  }
  for (const os::Pipe& pipe : pipes) poller->remove(pipe.read_end.get());
}

const bool is_registered = [] {
  const long max_pipe_count = std::min(16000L, (os::raise_descriptor_limit() - 100L) / 2);
  for (std::size_t i = 0; i < os::mechanism_names.size(); ++i) {
    const std::string name = "pipetest/" + std::string(os::mechanism_names[i]);
    benchmark::RegisterBenchmark(name.c_str(), run_pipetest, static_cast<os::Mechanism>(i))
        ->RangeMultiplier(10)
        ->Range(10, max_pipe_count);
  }
  return true;
}();

}  // namespace
}  // namespace prws
