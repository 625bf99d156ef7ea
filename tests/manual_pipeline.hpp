#pragma once

#include "support.hpp"

namespace prws::test {

// The stages without the engine. A test runs them on its own thread, one step at a time, and
// controls the clock that they see.
struct ManualPipeline {
  using Batch = engine::Batch;
  static constexpr std::size_t block_count = 16;

  ManualPipeline() {
    root.write_file("hello.txt", "hello\n");
    connections.get_blocks().resize(block_count);
    read->on_pool_resized(1);
  }
  ~ManualPipeline() {
    connections.close_all_connections(get_time());
    run_jobs(cache, cache.take_jobs());
  }

  void apply_settings(const OptionValues& options) {
    settings.publish(build_settings(root.path, options));
    connections.apply_settings(get_time());
  }

  Instant get_time() const { return Clock::now() + clock_offset; }
  void advance_clock(Duration duration) {
    clock_offset += duration;
    connections.get_timeout_scanner().scan(get_time());
  }

  void run_stage(engine::Stage& stage, Batch& batch) const { stage.run(batch, get_time()); }

  // Starts the passes that events or wake-ups have made due.
  Batch collect_passes(bool may_sleep = true) const {
    shard->wait(may_sleep && !shard->has_work());
    return shard->collect_tasks(get_time());
  }

  // Routes the tasks through the stages. Those that reach `stop` or `finished` stay in the batch.
  void run_until(Batch& batch, Outcome stop = Outcome::finished) const {
    const std::map<std::string_view, engine::Stage*> stages{
        {"accept", accept.get()}, {"read", read.get()}, {"parse", parse.get()},
        {"lookup", lookup.get()}, {"file", file.get()}, {"compress", file.get()},
        {"auth", file.get()},     {"send", send.get()}};
    for (Batch tasks = std::exchange(batch, {}); !tasks.empty();) {
      engine::Task& task = tasks.pop();
      Batch single(task);
      const bool has_stopped = task.outcome == stop || task.outcome == Outcome::finished;
      if (!has_stopped)
        run_stage(*stages.at(config::stage_table[stages::get_next_stage(task.outcome)].name),
                  single);
      (has_stopped ? batch : tasks).append(std::move(single));
    }
  }

  void complete_passes(Batch batch) const {
    run_until(batch);
    run_stage(*finalize, batch);
  }

  // Runs passes until no connection has work.
  void run_pending_passes() const {
    for (Batch batch = collect_passes(false); !batch.empty(); batch = collect_passes(false))
      complete_passes(std::move(batch));
  }

  Duration clock_offset{};
  TemporaryDirectory root;
  Port port;
  config::SettingsStore settings{build_settings(root.path)};
  telemetry::LogFile log{"prws-log-0", 1 << 16};
  engine::TimerThread timers;
  stages::Caches caches{&connections};
  cache::FileCache& cache = caches.files;
  server::ConnectionManager connections{
      {settings, cache.get_release_queue(), log, timers, machine.descriptors, [] {}}};
  stages::Context context{settings, connections};
  std::unique_ptr<stages::EventDrivenStage> accept =
      create_accept_stage(context, {{port.socket.get()}});
  std::unique_ptr<stages::EventDrivenStage> read = create_read_stage(context);
  std::unique_ptr<engine::Stage> parse = create_parse_stage(context);
  std::unique_ptr<stages::EventDrivenStage> lookup =
      create_lookup_stage(context, caches, timers.add([](Instant) {}));
  std::unique_ptr<engine::Stage> file = create_job_stage(context, config::get_stage_id("file"));
  std::unique_ptr<engine::Stage> send = create_send_stage(context);
  std::unique_ptr<engine::Stage> finalize = create_finalize_stage(context);
  std::unique_ptr<engine::EventSource> shard = read->create_event_source(0);
};

}  // namespace prws::test
