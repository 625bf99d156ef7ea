// Receives input. Its workers also wait on the poller shards, and so start every pass except a
// connection's first, including the passes that go directly to a later stage.

#include <boost/container/static_vector.hpp>

#include "prws/net/socket.hpp"
#include "prws/os/prefetch.hpp"
#include "prws/os/thread.hpp"
#include "prws/server/poll_coalescer.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

using server::Block;
using telemetry::CloseReason;

class ShardEventSource final : public engine::EventSource {
 public:
  ShardEventSource(Context context, os::Poller& poller)
      : settings_(context.settings), connections_(context.connections), poller_(poller) {}

  bool has_work() override { return connections_.has_queued_connections(); }
  void wait(bool may_sleep) override {
    if (may_sleep && coalescer_.is_active() && events_.size() < engine::max_batch_size / 2)
      pause_polling();
    events_ = poller_.wait(may_sleep ? os::no_timeout : Duration());
  }
  void interrupt() override { poller_.interrupt(); }

  engine::Batch collect_tasks(Instant now) override {
    engine::Batch owned = connections_.take_queued_connections();
    // Atomic operations wait for memory one after another.
    for (const os::Readiness& event : events_)
      os::prefetch_memory(&connections_.get_table()[event.fd], sizeof(server::Connection));
    for (const auto [socket, events] : events_) {
      if (server::Connection* connection = connections_.signal_connection(socket, events)) {
        coalescer_.record_event(now - connection->wait.since);
        owned.push(*connection);
      } else if (server::Connection* lessee = signal_lessee(socket, events, now)) {
        coalescer_.record_upstream_event(now - lessee->wait.since);
        owned.push(*lessee);
      }
    }
    coalescer_.record_poll(now, settings_->max_pause);
    return connections_.dispatch_connections(std::move(owned), now);
  }

 private:
  // For an upstream's socket: returns the client connection that has leased it, if that was parked.
  server::Connection* signal_lessee(int socket, os::Events events, Instant now) const {
    const auto lessee = connections_.get_upstreams().record_events(socket, events, now);
    return lessee ? connections_.signal_connection(*lessee, server::woken) : nullptr;
  }

  void pause_polling() const {
    if (const Duration pause = coalescer_.get_pause(Clock::now()); pause != Duration()) {
      telemetry::count(telemetry::Counter::read_pauses);
      os::sleep_precisely(pause);
    }
  }

  const config::SettingsStore& settings_;
  server::ConnectionManager& connections_;
  os::Poller& poller_;
  server::PollCoalescer coalescer_;
  std::span<const os::Readiness> events_;
};

// For read.drain. An EOF or an error after the data is left for the next read.
void read_until_empty(net::Transfer& transfer) {
  while (transfer.result > 0 && transfer.result < std::ssize(transfer.bytes)) {
    const ssize_t size =
        net::receive_bytes(transfer.socket, transfer.bytes.subspan(transfer.result));
    if (size <= 0) return;
    transfer.result += size;
  }
}

Outcome apply_read_result(Block& block, const net::Transfer& transfer) {
  server::Connection& connection = *block.connection;
  const ssize_t result = transfer.result;
  connection.record_read(result, transfer.bytes.size());
  if (result == -EAGAIN) return block.get_next_outcome();
  if (block.is_finished)
    return result > 0 ? Outcome::finished : block.abort_connection(CloseReason::completed);
  if (result < 0) return block.abort_connection(CloseReason::client_reset);
  if (result == 0 && block.streams.empty())
    return block.abort_connection(CloseReason::client_closed);

  block.is_input_closed = result == 0;
  const auto size = static_cast<std::size_t>(result);
  if (connection.get_tls() != nullptr) {
    block.ciphertext = {transfer.bytes.data(), size};
  } else {
    block.input.commit_bytes(size);
  }
  return Outcome::received;
}

class ReadStage final : public EventDrivenStage {
 public:
  explicit ReadStage(Context context) : context_(context) {}

  std::unique_ptr<engine::EventSource> create_event_source(unsigned worker) override {
    return std::make_unique<ShardEventSource>(context_,
                                              context_.connections.get_shards().get_poller(worker));
  }

  void on_pool_resized(unsigned worker_count) override {
    context_.connections.get_shards().resize(worker_count);
    context_.connections.wake_connections_if([](const server::Connection&) { return true; });
  }

  void run(engine::Batch& batch, Instant now) override {
    const config::SettingsSnapshot settings = context_.settings.get_snapshot();
    // A large batch suggests that the workers are behind.
    if (batch.size() >= engine::max_batch_size / 2) {
      context_.connections.get_overload_manager().queue_delay.sample_delay(
          *(*batch.as_range<Block>()).connection, settings->accept_wait, now);
    }
    for (engine::Batch remaining = std::exchange(batch, {}); !remaining.empty();) {
      engine::Batch group = remaining.split(os::max_transfers);
      boost::container::static_vector<net::Transfer, os::max_transfers> transfers;
      for (Block& block : group.as_range<Block>())
        transfers.push_back({block.connection->socket, block.get_receive_buffer()});
      context_.io.receive_all({transfers.data(), transfers.size()}, settings->io_uring);
      if (settings->read_drain) std::ranges::for_each(transfers, read_until_empty);

      const net::Transfer* transfer = transfers.data();
      for (Block& block : group.as_range<Block>())
        block.outcome = apply_read_result(block, *transfer++);
      batch.append(std::move(group));
    }
  }

 private:
  const Context context_;
};

}  // namespace

std::unique_ptr<EventDrivenStage> create_read_stage(Context context) {
  return std::make_unique<ReadStage>(context);
}

}  // namespace prws::stages
