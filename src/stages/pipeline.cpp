#include "prws/stages/pipeline.hpp"

#include <future>
#include <thread>

#include "prws/telemetry/error_log.hpp"

namespace prws::stages {

using config::get_stage_id;

engine::StageId get_next_stage(Outcome outcome) {
  using enum Outcome;
  // clang-format off
  switch (outcome) {
    case listener_ready:
    case connection_closed: return get_stage_id("accept");
    case readable:          return get_stage_id("read");
    case received:          return get_stage_id("parse");
    case parsed:
    case job_completed:
    case files_changed:
    case maintenance_due:
    case purge_requested:   return get_stage_id("lookup");
    case needs_upstream:    return get_stage_id("upstream");
    case needs_monitor:     return get_stage_id("monitor");
    case response_ready:    return get_stage_id("send");
    case needs_handshake:   return get_stage_id("handshake");
    case needs_disk:        return get_stage_id("file");
    case needs_compression: return get_stage_id("compress");
    case needs_password_check: return get_stage_id("auth");
    case finished:          break;
  }
  // clang-format on
  return get_stage_id("finalize");
}

namespace {

void log_engine_error(std::string_view message) {
  static telemetry::LogRateLimiter log_limiter(1);
  telemetry::log_rate_limited(log_limiter, "{}", message);
}

// A job with nothing to execute, for the resource manager to complete.
class ResourceManagerCall final : public cache::BlockingJob {
 public:
  explicit ResourceManagerCall(std::packaged_task<void()> call)
      : BlockingJob(Kind::disk), call_(std::move(call)) {
    outcome = Outcome::job_completed;
  }

  void execute(const files::DeviceGuard& /*enter_device*/) override {}
  std::vector<cache::Waiter> complete(cache::FileCache& /*cache*/, Instant /*now*/) override {
    call_();
    return {};
  }

 private:
  std::packaged_task<void()> call_;
};

}  // namespace

Pipeline::Pipeline(const config::Settings& settings, const config::Machine& machine,
                   const std::vector<Listener>& listeners, telemetry::LogFile& access_log,
                   const tls::Context* tls, const PipelineFactories& factories)
    : settings_(settings),
      listeners_(listeners),
      connections_({settings_, caches_.files.get_release_queue(), access_log, timers_,
                    machine.descriptors, [this] { engine_.wake_one(get_stage_id("read")); },
                    [this] { engine_.submit(close_notification_.try_schedule()); },
                    factories.create_poller,
                    [this](engine::Batch tasks) { engine_.submit(std::move(tasks)); }}),
      engine_(timers_, machine.cores, log_engine_error) {
  add_stages(tls, factories);
  engine_.set_routes(get_next_stage);
  apply(settings);
  timers_.start();
}

Pipeline::~Pipeline() { stop(); }

void Pipeline::add_stages(const tls::Context* tls, const PipelineFactories& factories) {
  const Context context{settings_, connections_, factories.io};
  engine::Timer& maintenance_timer =
      timers_.add([this](Instant) { engine_.submit(maintenance_notification_.try_schedule()); });
  std::array<std::unique_ptr<engine::Stage>, config::stage_table.size()> stages;
  stages[get_stage_id("accept")] = create_accept_stage(context, listeners_);
  stages[get_stage_id("read")] = create_read_stage(context);
  stages[get_stage_id("parse")] = create_parse_stage(context);
  stages[get_stage_id("lookup")] = factories.create_lookup(context, caches_, maintenance_timer);
  stages[get_stage_id("upstream")] = create_upstream_stage(context);
  stages[get_stage_id("monitor")] = create_monitor_stage();
  stages[get_stage_id("send")] = create_send_stage(context);
  stages[get_stage_id("finalize")] = create_finalize_stage(context);
  stages[get_stage_id("handshake")] = create_handshake_stage(context, tls);
  for (const engine::StageId id :
       {get_stage_id("file"), get_stage_id("compress"), get_stage_id("auth")}) {
    stages[id] = create_job_stage(context, id);
  }
  accept_stage_ = stages[get_stage_id("accept")].get();

  for (std::size_t id = 0; id < stages.size(); ++id) {
    PRWS_ASSERT(stages[id]);
    const config::StageRow& row = config::stage_table[id];
    auto* event_sources = dynamic_cast<engine::EventSourceFactory*>(stages[id].get());
    engine_.add_stage({std::string(row.name), row.kind, std::move(stages[id]), event_sources});
  }
}

void Pipeline::apply(const config::Settings& settings) {
  const config::SettingsSnapshot previous = settings_.get_snapshot();
  engine_.set_handoff(settings.handoff);
  try {
    configure_pools(settings);
  } catch (const std::runtime_error&) {
    engine_.set_handoff(previous->handoff);
    configure_pools(*previous);
    throw;
  }
  connections_.get_upstreams().apply_settings(*settings.sites, settings.max_sockets / 2);
  settings_.publish(settings);
  engine_.reserve(settings.blocks);
  connections_.get_blocks().resize(settings.blocks);
  connections_.apply_settings(Clock::now());
  engine_.wake_all(get_stage_id("read"));  // queued connections may now find blocks
  engine_.submit(maintenance_notification_.try_schedule());  // new cache limits apply at once
}

// In reverse order, so that no connection is accepted before it can be served.
void Pipeline::configure_pools(const config::Settings& settings) {
  for (auto id = static_cast<engine::StageId>(settings.stages.size()); id-- > 0;) {
    if (id != get_stage_id("accept") || !connections_.is_draining())
      engine_.configure_pool(id, settings.stages[id]);
  }
}

void Pipeline::purge_cache() {
  engine_.submit(purge_notification_.try_schedule());
  while (purge_notification_.is_scheduled()) std::this_thread::sleep_for(100us);
}

void Pipeline::access_response_cache(const std::function<void(cache::ResponseCache&)>& access) {
  std::packaged_task<void()> call([&] { access(caches_.responses); });
  std::future<void> result = call.get_future();
  engine_.submit(engine::Batch(*new ResourceManagerCall(std::move(call))));
  result.get();
}

void Pipeline::drain(bool listeners_stay_open) {
  connections_.start_draining(Clock::now());
  engine_.configure_pool(get_stage_id("accept"), {.threads = 0});

  // Closing a listener resets the connections that are queued on it.
  const Instant deadline = Clock::now() + 100ms;
  while (!listeners_stay_open && std::ranges::any_of(listeners_, has_queued_connection) &&
         Clock::now() < deadline) {
    engine::Batch accepted;
    accept_stage_->run(accepted, Clock::now());
    engine_.submit(std::move(accepted));
  }
}

bool Pipeline::stop() {
  timers_.stop();
  connections_.get_upstreams().stop();
  if (!engine_.stop()) {
    connections_.shut_down_all_sockets();
    return false;
  }
  discard_queued_tasks();
  connections_.close_all_connections(Clock::now());
  discard_queued_tasks();  // the jobs that would close spool files
  return true;
}

void Pipeline::discard_queued_tasks() {
  for (engine::Batch tasks = engine_.take_queued_tasks(); !tasks.empty();) {
    engine::Task& task = tasks.pop();
    if (auto* block = dynamic_cast<server::Block*>(&task)) {
      block->abort_connection(telemetry::CloseReason::stopped);
      connections_.finalize_blocks(engine::Batch(*block), Clock::now());
    } else if (auto* job = dynamic_cast<upstream::MonitorJob*>(&task)) {
      delete job;
    } else {
      delete dynamic_cast<cache::BlockingJob*>(&task);
    }
  }
}

Gauges Pipeline::get_gauges() const {
  return {
      .connections = connections_.get_open_count(),
      .connection_memory_bytes = connections_.get_overload_manager().connection_memory.get_used(),
      .blocks = connections_.get_blocks().size(),
      .free_blocks = connections_.get_blocks().get_available_count(),
      .cache = caches_.files.get_usage(),
      .response_cache = caches_.responses.get_usage()};
}

}  // namespace prws::stages
