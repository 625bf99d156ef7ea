#include "prws/handlers/throttle.hpp"

#include "prws/handlers/request_rules.hpp"

namespace prws::handlers {
namespace {

// A token bucket. It is refilled in steps, because a deadline may fire a step late anyway.
class ThrottledBody final : public http::BodyProducer {
 public:
  ThrottledBody(http::BodySource source, const routing::RequestOptions& options, Instant now)
      : source_(std::move(source)),
        rate_(static_cast<double>(options.max_bandwidth)),
        allowed_size_(options.max_bandwidth_after + convert_to_bytes(refill_interval)),
        refill_time_(now) {}

  http::BodyChunk peek_chunk(std::uint64_t max_size, bool accepts_file,
                             http::BodyContext& context) override {
    if (allowed_size_ == 0 && !source_.is_finished()) {
      const Duration elapsed = Clock::now() - refill_time_;
      if (elapsed < refill_interval) return {http::BodyChunk::Kind::pending};
      refill_time_ += elapsed;
      allowed_size_ = convert_to_bytes(std::min(elapsed, max_refill));
    }
    return source_.peek_chunk(std::min(max_size, allowed_size_), accepts_file, context);
  }

  void consume_bytes(std::uint64_t count) override {
    source_.consume_bytes(count);
    allowed_size_ -= count;
  }

  bool is_finished() const override { return source_.is_finished(); }
  void release_buffers() override { source_.release_buffers(); }

  std::optional<Instant> get_pending_since() const override {
    if (const auto since = source_.get_pending_since()) return since;
    const auto resume_time = get_resume_time();
    return resume_time && Clock::now() < *resume_time ? std::optional(refill_time_) : std::nullopt;
  }

  std::optional<Instant> get_resume_time() const override {
    if (allowed_size_ > 0 || source_.is_finished() || source_.get_pending_since())
      return std::nullopt;
    return refill_time_ + refill_interval;
  }

 private:
  static constexpr Duration refill_interval = 100ms;
  static constexpr Duration max_refill = 500ms;  // limits the burst after a pause

  std::uint64_t convert_to_bytes(Duration time) const {
    return static_cast<std::uint64_t>(rate_ * to_seconds(time));
  }

  http::BodySource source_;
  const double rate_;
  std::uint64_t allowed_size_;
  Instant refill_time_;
};

}  // namespace

void throttle_response(http::Stream& stream, Instant now) {
  RequestRules& rules = RequestRules::get(stream);
  if (!rules.policy || stream.is_tunnel || std::exchange(rules.is_throttled, true)) return;
  const routing::RequestOptions& options = rules.policy->request;
  const std::uint64_t free_size = options.max_bandwidth_after + options.max_bandwidth / 10;
  if (options.max_bandwidth == 0 ||
      stream.response.content_length.value_or(UINT64_MAX) <= free_size)
    return;
  stream.response_body.set_producer(
      std::make_unique<ThrottledBody>(std::exchange(stream.response_body, {}), options, now));
}

}  // namespace prws::handlers
