#include "prws/server/client_limiter.hpp"

#include <span>

#include "prws/handlers/request_rules.hpp"
#include "prws/util/hash.hpp"

namespace prws::server {
namespace {

constexpr unsigned fingerprint_bits = 16;
constexpr std::uint64_t fingerprint_mask = (1 << fingerprint_bits) - 1;

// A slot has 48 bits for the time, which is nearly nine years.
constexpr std::uint64_t max_burst_microseconds = std::chrono::weeks(52) / 1us;

std::uint64_t hash_client(const net::IpAddress& client, std::uint64_t salt = 0) {
  return util::hash_text(
      {reinterpret_cast<const char*>(client.bytes.data()), client.is_v4() ? 16U : 8U}, salt);
}

std::uint64_t get_slot_time(std::uint64_t slot) { return slot >> fingerprint_bits; }

// One request's share of clients.max_requests.
class RequestPermit final : public http::Stream::Extension {
 public:
  RequestPermit(ClientLimiter& limiter, const net::IpAddress& client, std::uint64_t limit_id)
      : limiter_(limiter), client_(client), limit_id_(limit_id) {}
  RequestPermit(const RequestPermit&) = delete;
  RequestPermit& operator=(const RequestPermit&) = delete;
  ~RequestPermit() override { limiter_.decrement(client_, limit_id_); }

 private:
  ClientLimiter& limiter_;
  const net::IpAddress client_;
  const std::uint64_t limit_id_;
};

}  // namespace

bool ClientLimiter::try_increment(const net::IpAddress& client, unsigned max_count,
                                  std::uint64_t limit_id) {
  const std::lock_guard lock(mutex_);
  unsigned& count = counts_[hash_client(client, limit_id)];
  if (count >= max_count) return false;
  ++count;
  return true;
}

void ClientLimiter::decrement(const net::IpAddress& client, std::uint64_t limit_id) {
  const std::lock_guard lock(mutex_);
  const auto found = counts_.find(hash_client(client, limit_id));
  if (--found->second == 0) counts_.erase(found);
}

bool ClientLimiter::admit_request(http::Stream& stream, const http::Stream* previous,
                                  const config::Settings& settings, Instant now) {
  static const routing::RequestOptions no_options;
  const routing::Policy* policy = handlers::get_request_policy(stream);
  const routing::RequestOptions& options = policy != nullptr ? policy->request : no_options;
  const routing::ClientLimit rate =
      options.max_rate.value_or(routing::ClientLimit{settings.client_rate});
  const unsigned default_burst = options.max_rate ? rate.value : settings.client_burst;
  if (rate.value != 0 &&
      !consume_rate_token(stream.client, rate, options.burst != 0 ? options.burst : default_burst,
                          now))
    return false;

  const routing::ClientLimit& limit = options.max_requests;
  if (limit.value == 0) return true;
  auto& permit = handlers::RequestRules::get(stream).request_permit;
  const routing::Policy* previous_policy =
      previous != nullptr ? handlers::get_request_policy(*previous) : nullptr;
  if (previous_policy != nullptr && previous->client == stream.client &&
      previous_policy->request.max_requests.table_id == limit.table_id)
    permit = handlers::RequestRules::get(*previous).request_permit;
  if (!permit && try_increment(stream.client, limit.value, limit.table_id))
    permit = std::make_shared<RequestPermit>(*this, stream.client, limit.table_id);
  return permit != nullptr;
}

// The generic cell rate algorithm. Two threads that see a new client at once may each assign it a
// slot, which lets one more request through.
bool ClientLimiter::consume_rate_token(const net::IpAddress& client,
                                       const routing::ClientLimit& rate, unsigned burst,
                                       Instant now) {
  const std::uint64_t cost = rate.period / 1us / rate.value;
  // New limits give every client a new key, which resets its usage.
  const std::uint64_t key = hash_client(client, rate.table_id + (cost << 32 | burst));
  const std::uint64_t fingerprint = key & fingerprint_mask;
  const std::span set(
      reinterpret_cast<std::uint64_t*>(slots_.data()) + (key >> 32) % set_count * way_count,
      way_count);
  const auto microsecond = static_cast<std::uint64_t>(now.time_since_epoch() / 1us);
  for (;;) {
    std::uint64_t* selected_slot = nullptr;
    std::uint64_t slot_value = UINT64_MAX;
    bool is_known = false;
    for (std::size_t way = 0; way < way_count && !is_known; ++way) {
      const std::uint64_t slot = std::atomic_ref(set[way]).load();
      is_known = (slot & fingerprint_mask) == fingerprint;
      if (is_known || slot <= slot_value)
        std::tie(selected_slot, slot_value) = std::pair(&set[way], slot);
    }
    const std::uint64_t used_until =
        std::max(is_known ? get_slot_time(slot_value) : 0, microsecond) + cost;
    if (used_until > microsecond + std::min(burst * cost, max_burst_microseconds)) return false;
    if (std::atomic_ref(*selected_slot)
            .compare_exchange_weak(slot_value, used_until << fingerprint_bits | fingerprint)) {
      return true;
    }
  }
}

}  // namespace prws::server
