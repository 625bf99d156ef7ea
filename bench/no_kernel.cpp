// The whole pipeline without the kernel: what a request costs in prws's own code. It injects a
// poller and batched socket calls for which every connection is always readable, every read returns
// a request, and every write succeeds.

#include <benchmark/benchmark.h>
#include <sched.h>

#include <mutex>
#include <random>

#include "../tests/support.hpp"
#include "prws/net/transfers.hpp"
#include "prws/os/thread.hpp"

namespace prws {
namespace {

std::vector<std::string> inputs;
std::atomic<int> status_digit = 0;

class AlwaysReady final : public os::Poller {
 public:
  bool add(int fd, os::Events /*interest*/) override {
    const std::lock_guard lock(mutex_);
    watched_.push_back({fd, os::readable | os::writable});
    interrupt();
    return true;
  }
  void remove(int /*fd*/) override {}

  std::span<const os::Readiness> wait(Duration timeout) override {
    if (interrupted_ != 0 && interrupted_.exchange(0) != 0) {
      const std::lock_guard lock(mutex_);
      ready_ = watched_;
    } else if (timeout == os::no_timeout && ready_.empty()) {
      os::futex_wait(interrupted_, 0);
    }
    return ready_;
  }

  void interrupt() override {
    interrupted_ = 1;
    os::futex_wake(interrupted_);
  }

 private:
  std::mutex mutex_;
  std::vector<os::Readiness> watched_;
  std::vector<os::Readiness> ready_;
  std::atomic<std::uint32_t> interrupted_ = 0;
};

void receive_requests(std::span<net::Transfer> transfers, bool /*use_ring*/) {
  thread_local std::size_t next = 0;
  for (net::Transfer& transfer : transfers) {
    next = next + 1 < inputs.size() ? next + 1 : 0;
    const std::string& input = inputs[next];
    transfer.result = static_cast<ssize_t>(input.copy(transfer.bytes.data(), input.size()));
  }
}

void discard_responses(std::span<net::Transfer> transfers, bool /*use_ring*/) {
  for (net::Transfer& transfer : transfers) {
    transfer.result = std::ssize(transfer.bytes);
    if (const int digit = transfer.bytes[11] - '0'; digit != status_digit) status_digit = digit;
  }
}

}  // namespace

namespace test {
namespace {

// On which cores the lookup stage runs.
enum class Cores {
  one,
  alternating,  // two workers run to completion, so the cache's state moves between cores
  dedicated     // on a core of its own, so every request comes from another core
};

struct Scenario {
  std::string target = "/page.bin";
  std::string headers = {};
  int status = 200;
  int connections = 64;
  int depth = 1;
  int files = 1;  // requested with a Zipf distribution
  Cores cores = Cores::one;
  OptionValues options = {};
};

std::vector<std::string> build_inputs(const Scenario& scenario, const TemporaryDirectory& root) {
  std::vector<std::string> requests;
  for (int file = 0; file < scenario.files; ++file) {
    const std::string name =
        file == 0 ? scenario.target : fmt::format("/library/page-{}.bin", file);
    if (file > 0) root.write_file(name.substr(1), std::string(1 << 10, 'x'));
    std::string& request = requests.emplace_back();
    for (int i = 0; i < scenario.depth; ++i) request += build_request(name, scenario.headers);
  }
  std::minstd_rand random(1);
  std::discrete_distribution<std::size_t> zipf(requests.size(), 0.5, scenario.files + 0.5,
                                               [](double rank) { return 1 / rank; });
  std::vector<std::string> sampled_requests(2 * requests.size());
  for (std::string& request : sampled_requests) request = requests[zipf(random)];
  return sampled_requests;
}

// Gives the thread of this name the second core, and all other workers the first.
void pin_to_second_core(std::string_view name) {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const std::string thread_name = os::read_file(task.path() / "comm");
    if (!thread_name.starts_with("prws-")) continue;
    cpu_set_t core{};
    CPU_SET(thread_name.starts_with(name) ? 1 : 0, &core);
    ::sched_setaffinity(std::stoi(task.path().filename()), sizeof core, &core);
  }
}

void run_pipeline(benchmark::State& state, Scenario scenario) {
  const TemporaryDirectory root;
  inputs = build_inputs(scenario, root);
  root.write_file("page.bin", std::string(1 << 10, 'x'));
  root.write_file("large.bin", std::string(1 << 14, 'x'));
  root.write_file("404.html", std::string(1 << 10, 'x'));
  const unsigned worker_count = scenario.cores == Cores::alternating ? 2 : 1;
  for (const std::string stage : {"accept", "read", "parse", "send", "finalize"}) {
    scenario.options.emplace_back("stages." + stage + ".threads", std::to_string(worker_count));
  }
  if (scenario.cores == Cores::dedicated) scenario.options.emplace_back("pipeline.handoff", "wake");
  const Port port;
  telemetry::LogFile log("prws-log-0", 32 << 20);
  log.switch_to(telemetry::LogFile::open("/dev/null"));
  const stages::Pipeline running(
      build_settings(root.path, scenario.options),
      {.cores = worker_count, .memory = 4ULL << 30, .descriptors = 4096}, {{port.socket.get()}},
      log, nullptr,
      {.create_poller = [](const os::PollerConfig&) { return std::make_unique<AlwaysReady>(); },
       .io = {receive_requests, discard_responses}});

  if (scenario.cores != Cores::one) {
    pin_to_second_core(scenario.cores == Cores::dedicated ? "prws-lookup-0" : "prws-read-1");
  }

  std::deque<Client> clients;
  for (int i = 0; i < scenario.connections; ++i) clients.emplace_back(port.get_number()).send("G");
  spin_until([&] { return running.get_gauges().connections == clients.size(); });

  const auto get_response_count = [] {
    return telemetry::sum_counters()[telemetry::Counter::requests];
  };
  const std::uint64_t initial_count = get_response_count();
  const auto get_lookup_work = [&] {
    return running.get_stage_reports()[config::get_stage_id("lookup")].work;
  };
  spin_until([&] { return get_response_count() >= initial_count + 4 * inputs.size(); });
  const engine::StageStats at_start = get_lookup_work();
  for ([[maybe_unused]] auto iteration : state) {
    const std::uint64_t before = get_response_count();
    const Instant start_time = Clock::now();
    std::this_thread::sleep_for(50ms);
    state.SetIterationTime(
        to_seconds(Clock::now() - start_time) /
        static_cast<double>(std::max<std::uint64_t>(get_response_count() - before, 1)));
  }
  const engine::StageStats at_end = get_lookup_work();
  state.counters["lookup_ns"] =
      to_seconds(at_end.busy - at_start.busy) * 1e9 /
      static_cast<double>((at_end.tasks - at_start.tasks) * scenario.depth);
  if (status_digit != scenario.status % 10) {
    state.SkipWithError("the status is not the expected one");
  }
}

// The time shown is for one response, and lookup_ns is the part of it in the lookup stage.
const bool registered = [] {
  const std::pair<const char*, Scenario> scenarios[] = {
      {"200", {}},
      {"200/one_client", {.connections = 1}},
      {"200/pipelined", {.depth = 16}},
      {"200/browser", {.headers = browser_headers}},
      {"200/browser/logged",
       {.headers = browser_headers, .options = {{"log.access", "/dev/null"}}}},
      {"206", {.target = "/large.bin", .headers = "Range: bytes=1024-2047\r\n", .status = 206}},
      {"304",
       {.headers = "If-None-Match: \"" + files::hash_content(std::string(1 << 10, 'x')) + "\"\r\n",
        .status = 304}},
      {"404", {.target = "/absent", .status = 404}},
      {"lookup/one_core/10000_files", {.files = 10'000}},
      {"lookup/alternating/one_file", {.connections = 128, .cores = Cores::alternating}},
      {"lookup/alternating/10000_files",
       {.connections = 128, .files = 10'000, .cores = Cores::alternating}},
      {"lookup/dedicated/one_file", {.connections = 128, .cores = Cores::dedicated}},
      {"lookup/dedicated/10000_files",
       {.connections = 128, .files = 10'000, .cores = Cores::dedicated}}};
  for (const auto& [name, scenario] : scenarios) {
    benchmark::RegisterBenchmark((std::string("pipeline/") + name).c_str(), run_pipeline, scenario)
        ->UseManualTime()
        ->Iterations(10);
  }
  return true;
}();

}  // namespace
}  // namespace test
}  // namespace prws
