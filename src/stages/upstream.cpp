// Runs the exchanges of forwarded requests. It sends for the whole batch in one submission, and
// then receives in another, as the send and read stages do for clients.

#include <boost/container/static_vector.hpp>

#include "prws/server/block.hpp"
#include "prws/stages/stages.hpp"

namespace prws::stages {
namespace {

using handlers::Exchange;

constexpr std::size_t max_upstream_receives = 32;
static_assert(util::ByteBuffer::segment_size == upstream::Connection::max_receive_size);

// One for each receive of a submission. Only the pages that receives have filled use memory.
std::span<util::ByteBuffer> get_receive_segments() {
  thread_local std::array<util::ByteBuffer, max_upstream_receives> segments;
  return segments;
}

// What the client does not accept has to be kept, so a receive shrinks under memory pressure.
std::size_t get_receive_size(const server::OverloadManager& overload) {
  return overload.connection_memory.is_above(25) ? overload.get_max_write_size()
                                                 : util::ByteBuffer::segment_size;
}

// The state of one thread for one batch.
class BatchForwarder {
 public:
  BatchForwarder(const Context& context, const config::Settings& settings, Instant now)
      : io_(context.io),
        settings_(settings),
        receive_size_(get_receive_size(context.connections.get_overload_manager())),
        exchange_context_{context.connections.get_upstreams(),
                          settings.disabled_upstreams,
                          context.connections.get_spool_store(),
                          settings.spool_directory,
                          context.connections.get_overload_manager().connection_memory,
                          now} {}

  void add_block(server::Block& block) {
    block.for_each_exchange([&](http::Stream& stream) {
      if (!stream.exchange->is_runnable()) return;
      if (exchanges_.size() == exchanges_.capacity()) flush();
      exchange_context_.origin = get_request_origin(block, settings_);
      stream.exchange->advance(exchange_context_);
      exchanges_.push_back(stream.exchange);
    });
  }

  void flush() {
    for (Exchange* exchange : exchanges_) {
      if (const std::span<char> bytes = exchange->prepare_send(); !bytes.empty())
        add_transfer(*exchange, bytes);
    }
    flush_sends();
    for (Exchange* exchange : exchanges_) {
      if (!exchange->should_receive()) continue;
      if (transfers_.size() == max_upstream_receives) flush_receives();
      add_transfer(*exchange,
                   segments_[transfers_.size()].get_empty_segment().first(receive_size_));
    }
    flush_receives();
    exchanges_.clear();
  }

 private:
  template <class Item>
  using Group = boost::container::static_vector<Item, os::max_transfers>;

  void add_transfer(Exchange& exchange, std::span<char> bytes) {
    transfers_.push_back({exchange.get_socket(), bytes});
    transfer_owners_.push_back(&exchange);
  }

  void flush_sends() {
    io_.send_all({transfers_.data(), transfers_.size()}, settings_.io_uring);
    for (std::size_t i = 0; i < transfers_.size(); ++i)
      transfer_owners_[i]->commit_send(transfers_[i].result, exchange_context_);
    transfers_.clear();
    transfer_owners_.clear();
  }

  void flush_receives() {
    io_.receive_all({transfers_.data(), transfers_.size()}, settings_.io_uring);
    for (std::size_t i = 0; i < transfers_.size(); ++i)
      transfer_owners_[i]->commit_receive(segments_[i], transfers_[i], exchange_context_);
    transfers_.clear();
    transfer_owners_.clear();
  }

  const SocketIo& io_;
  const config::Settings& settings_;
  const std::size_t receive_size_;
  handlers::ExchangeContext exchange_context_;
  Group<Exchange*> exchanges_;
  Group<net::Transfer> transfers_;
  Group<Exchange*> transfer_owners_;
  std::span<util::ByteBuffer> segments_ = get_receive_segments();
};

// An exchange that has failed returns to the lookup stage for its error page. One that is still
// runnable gets another pass, so that it cannot delay other connections.
Outcome get_outcome_after_upstream(const server::Block& block) {
  bool has_failure = false;
  block.for_each_exchange([&](const http::Stream& stream) {
    has_failure |= stream.state == http::Stream::State::processing;
  });
  if (has_failure) return Outcome::parsed;
  return block.has_output() ? Outcome::response_ready : Outcome::finished;
}

class UpstreamStage final : public engine::Stage {
 public:
  explicit UpstreamStage(Context context) : context_(context) {}

  void run(engine::Batch& batch, Instant now) override {
    const config::SettingsSnapshot settings = context_.settings.get_snapshot();
    BatchForwarder forwarder(context_, *settings, now);
    for (server::Block& block : batch.as_range<server::Block>()) forwarder.add_block(block);
    forwarder.flush();
    for (server::Block& block : batch.as_range<server::Block>())
      block.outcome = get_outcome_after_upstream(block);
  }

 private:
  const Context context_;
};

}  // namespace

std::unique_ptr<engine::Stage> create_upstream_stage(Context context) {
  return std::make_unique<UpstreamStage>(context);
}

}  // namespace prws::stages
