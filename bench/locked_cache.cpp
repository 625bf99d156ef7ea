// bench_locked_cache ROOT PORT [KEY=VALUE...]: prws without a resource manager. The lookup stage
// has as many threads and permits as the parse stage, and a mutex protects the same cache.

#include <fmt/format.h>

#include <mutex>

#include "../tests/support.hpp"

namespace prws::stages {

namespace {

class Locked final : public EventDrivenStage {
 public:
  explicit Locked(std::unique_ptr<EventDrivenStage> lookup) : lookup_(std::move(lookup)) {}

  std::unique_ptr<engine::EventSource> create_event_source(unsigned worker) override {
    return lookup_->create_event_source(worker);
  }

  void run(engine::Batch& batch, Instant now) override {
    const std::lock_guard lock(mutex_);
    lookup_->run(batch, now);
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<EventDrivenStage> lookup_;
};

std::unique_ptr<EventDrivenStage> create_locked_lookup(Context context, Caches& caches,
                                                       engine::Timer& maintenance_timer) {
  return std::make_unique<Locked>(create_lookup_stage(context, caches, maintenance_timer));
}

}  // namespace
}  // namespace prws::stages

int main(int argc, char** argv) try {
  using namespace prws;
  const std::vector<std::string> words(argv + 1, argv + argc);
  config::Assignments assignments{
      config::make_assignment("root", words.at(0), "ROOT"),
      config::make_assignment("listen", "127.0.0.1:" + words.at(1), "PORT")};
  for (const std::string& word : std::span(words).subspan(2)) {
    const std::size_t equals = word.find('=');
    assignments.push_back(
        config::make_assignment(word.substr(0, equals), word.substr(equals + 1), word));
  }
  const config::Machine machine = config::Machine::measure();
  config::Settings settings = config::build(assignments, machine);
  settings.stages[config::get_stage_id("lookup")] = settings.stages[config::get_stage_id("parse")];

  std::signal(SIGPIPE, SIG_IGN);
  const os::Descriptor listener = net::bind_socket(settings.listen[0]);
  net::start_listening(listener.get(), settings.accept_backlog);
  telemetry::LogFile no_log("prws-log-0", 1 << 16);
  const stages::Pipeline pipeline(settings, machine, {{listener.get()}}, no_log, nullptr,
                                  {.create_lookup = stages::create_locked_lookup});
  return ::pause();
} catch (const std::exception& error) {
  std::fprintf(stderr, "usage: bench_locked_cache ROOT PORT [KEY=VALUE...]: %s\n", error.what());
  return 1;
}
