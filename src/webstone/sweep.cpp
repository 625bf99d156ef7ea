#include "prws/webstone/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>

#include "prws/net/socket.hpp"
#include "prws/os/machine.hpp"
#include "prws/webstone/idle_connections.hpp"
#include "prws/webstone/load_generator.hpp"

namespace prws::webstone {
namespace {

using ProgressCallback = std::function<void(std::string_view)>;

constexpr Duration progress_interval = 200ms;

void require_listener(const Sweep& sweep) {
  const std::string what = "cannot connect to " + sweep.host;
  const os::Descriptor socket = net::start_connect(sweep.server);
  os::check_syscall(socket.get(), what);
  os::Epoll epoll;
  epoll.add(socket.get(), os::Epoll::edge_triggered);
  const ssize_t result =
      epoll.wait(sweep.timeout).empty() ? -ETIMEDOUT : net::skip_bytes(socket.get());
  if (result < 0 && result != -EAGAIN) {
    throw std::system_error(static_cast<int>(-result), std::generic_category(), what);
  }
}

void require_descriptors(const Sweep& sweep) {
  const std::size_t requested = 64 + 2 * sweep.threads + sweep.idle + sweep.unfinished +
                                std::ranges::max(sweep.steps, {}, &Load::clients).clients;
  if (const unsigned limit = os::raise_descriptor_limit(); requested > limit) {
    throw std::runtime_error(fmt::format(
        "this run needs {} file descriptors, and ulimit -Hn allows {}", requested, limit));
  }
}

Result run_step(std::deque<LoadGenerator>& threads, Load load, Duration time,
                std::string_view label, const ProgressCallback& on_progress) {
  const Instant start = Clock::now();
  const auto count = static_cast<unsigned>(threads.size());
  std::vector<std::future<RequestStats>> thread_results(count);
  for (unsigned i = 0; i < count; ++i) {
    const Load share{(load.clients + i) / count, load.rate / count};
    thread_results[i] =
        std::async(std::launch::async, &LoadGenerator::run, &threads[i], share, start + time);
  }
  Result result{load, time, {}};
  for (std::future<RequestStats>& share : thread_results) {
    while (share.wait_for(progress_interval) != std::future_status::ready) {
      on_progress(fmt::format("{}: {:.0f} of {:g} s", label, to_seconds(Clock::now() - start),
                              to_seconds(time)));
    }
    result.stats.add(share.get());
  }
  result.time = Clock::now() - start;
  return result;
}

}  // namespace

RequestStats Sweep::run(const ProgressCallback& on_progress,
                        const std::function<void(Result&)>& on_result) const {
  require_descriptors(*this);
  require_listener(*this);

  const std::string start = fmt::format("HEAD {} HTTP/1.1\r\nHost: {}\r\n", pages[0].path, host);
  const IdleConnections idle_connections(server, idle, start + "\r\n");
  const IdleConnections unfinished_connections(server, unfinished, start);
  const auto count_established = [&] {
    return idle_connections.get_established_count() +
           unfinished_connections.get_established_count();
  };
  Instant last_progress_time = Clock::now();
  for (std::size_t max_established_count = 0; count_established() < idle + unfinished;
       std::this_thread::sleep_for(20ms)) {
    if (count_established() > max_established_count)
      std::tie(max_established_count, last_progress_time) =
          std::pair(count_established(), Clock::now());
    if (Clock::now() - last_progress_time > timeout) {
      throw std::runtime_error(
          fmt::format("the server does not keep {} connections open", idle + unfinished));
    }
    on_progress(
        fmt::format("opening connections: {} of {}", max_established_count, idle + unfinished));
  }

  std::deque<LoadGenerator> clients;
  for (unsigned i = 0; i < threads; ++i) clients.emplace_back(server, pages, timeout, seed + i);
  run_step(clients, steps[0], warm_up, "warming up", on_progress);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Result result = run_step(clients, steps[i], step_time,
                             fmt::format("step {} of {}", i + 1, steps.size()), on_progress);
    result.idle_count = count_established();
    on_result(result);
  }
  return run_step(clients, {}, timeout + 1s, "waiting for the last responses", on_progress).stats;
}

}  // namespace prws::webstone
