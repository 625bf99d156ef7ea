// The resource manager: the only code that accesses the caches. One thread runs it at a time, and
// it never blocks.

#include "prws/handlers/cached_request.hpp"
#include "prws/os/epoll.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

constexpr Duration maintenance_interval = 1s;

class WatcherEventSource final : public engine::EventSource {
 public:
  // Edge-triggered, so that it does not spin while another thread holds the stage's permit.
  explicit WatcherEventSource(int watcher_fd) { epoll_.add(watcher_fd, os::Epoll::edge_triggered); }

  void wait(bool may_sleep) override {
    has_events_ = !epoll_.wait(may_sleep ? os::no_timeout : Duration()).empty();
  }
  void interrupt() override { epoll_.interrupt(); }
  engine::Batch collect_tasks(Instant /*now*/) override {
    return has_events_ ? notification_.try_schedule() : engine::Batch();
  }

 private:
  os::Epoll epoll_;
  bool has_events_ = false;
  engine::Notification notification_{Outcome::files_changed};
};

Outcome get_job_outcome(const cache::BlockingJob& job) {
  switch (job.kind) {
    case cache::BlockingJob::Kind::compression:
      return Outcome::needs_compression;
    case cache::BlockingJob::Kind::password:
      return Outcome::needs_password_check;
    case cache::BlockingJob::Kind::disk:
      break;
  }
  return Outcome::needs_disk;
}

// The state of one thread for one batch.
class BlockCacheContext final : public handlers::ResponseCacheContext {
 public:
  BlockCacheContext(cache::ResponseCache& responses, server::ConnectionManager& connections,
                    const config::Settings& settings)
      : ResponseCacheContext(responses), connections_(connections), settings_(settings) {}

  handlers::RequestOrigin get_origin() const override {
    return get_request_origin(*block, settings_);
  }
  bool is_behind_other_stream(const http::Stream& stream) const override {
    return block->is_behind_other_stream(stream);
  }
  std::optional<http::ConnectionId> open_fill_connection(
      std::unique_ptr<codec::ServerCodec> codec) override {
    return connections_.open_fill_connection(std::move(codec), block->now);
  }

  const server::Block* block = nullptr;  // that is being processed

 private:
  server::ConnectionManager& connections_;
  const config::Settings& settings_;
};

class LookupStage final : public EventDrivenStage {
 public:
  LookupStage(Context context, Caches& caches, engine::Timer& maintenance_timer)
      : context_(context),
        cache_(caches.files),
        responses_(caches.responses),
        maintenance_timer_(maintenance_timer) {}

  std::unique_ptr<engine::EventSource> create_event_source(unsigned /*worker*/) override {
    return std::make_unique<WatcherEventSource>(cache_.get_watcher_fd());
  }

  void run(engine::Batch& batch, Instant now) override {
    const config::SettingsSnapshot settings = context_.settings.get_snapshot();
    cache_.configure(settings->sites,
                     {settings->cache_bytes, settings->cache_entries, settings->cache_descriptors},
                     settings->max_connections / 2);
    responses_.configure(settings->response_cache_bytes, settings->max_cached_response_size);
    cache_.process_releases();
    responses_.process_posted_updates(now);
    BlockCacheContext cache_context(responses_, context_.connections, *settings);
    if (batch.size() > 1) prefetch_entries(batch);

    for (engine::Batch tasks = std::exchange(batch, {}); !tasks.empty();) {
      engine::Task& task = tasks.pop();
      if (task.outcome == Outcome::parsed) {
        task.outcome = process_block(static_cast<server::Block&>(task), cache_context, now);
        batch.push(task);
      } else if (task.outcome == Outcome::job_completed) {
        const std::unique_ptr<cache::BlockingJob> job(static_cast<cache::BlockingJob*>(&task));
        context_.connections.wake_connections(job->complete(cache_, now));
      } else {
        process_notification(static_cast<engine::Notification&>(task), now);
      }
    }

    engine::Batch jobs = cache_.take_jobs();
    jobs.append(responses_.take_jobs());
    for (cache::BlockingJob& job : jobs.as_range<cache::BlockingJob>())
      job.outcome = get_job_outcome(job);
    batch.append(std::move(jobs));
    if (cache_.needs_maintenance() || responses_.needs_maintenance())
      maintenance_timer_.schedule_by(now + maintenance_interval);
  }

 private:
  // On a site with many files, an entry is rarely in the CPU's cache.
  void prefetch_entries(const engine::Batch& batch) const {
    for (engine::Task& task : batch.as_range()) {
      if (task.outcome != Outcome::parsed) continue;
      http::Stream& stream = static_cast<server::Block&>(task).streams.front();
      if (stream.state == http::Stream::State::processing)
        stream.handler->prefetch_entry(stream, cache_);
    }
  }

  // A pending stream stays in `processing`. Its job wakes the connection, which then returns here.
  Outcome process_block(server::Block& block, BlockCacheContext& cache_context, Instant now) {
    cache_context.block = &block;
    const handlers::HandlerContext handler_context{cache_, block.connection_id, now,
                                                   &cache_context};
    for (http::Stream& stream : block.streams) {
      if (stream.state == http::Stream::State::processing &&
          stream.handler->process_stream(stream, handler_context) ==
              handlers::HandlerStatus::ready) {
        stream.state = http::Stream::State::processed;
      }
    }
    return block.get_outcome_after_lookup();
  }

  void process_notification(engine::Notification& notification, Instant now) {
    const Outcome reason = notification.outcome;
    notification.clear_pending();
    if (reason == Outcome::files_changed) cache_.process_file_events();
    if (reason == Outcome::maintenance_due) {
      cache_.run_maintenance(now);
      responses_.run_maintenance();
    }
    if (reason == Outcome::purge_requested) {
      cache_.purge();
      responses_.purge("", true);
    }
  }

  const Context context_;
  cache::FileCache& cache_;
  cache::ResponseCache& responses_;
  engine::Timer& maintenance_timer_;
};

}  // namespace

std::unique_ptr<EventDrivenStage> create_lookup_stage(Context context, Caches& caches,
                                                      engine::Timer& maintenance_timer) {
  return std::make_unique<LookupStage>(context, caches, maintenance_timer);
}

}  // namespace prws::stages
