#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <mutex>

#include "prws/config/settings.hpp"
#include "prws/http/stream.hpp"
#include "prws/net/address.hpp"
#include "prws/os/clock.hpp"
#include "prws/os/mapping.hpp"

namespace prws::server {

// The limits on each client. A client is an IPv4 address or an IPv6 /64, which is what one
// subscriber gets. Thread-safe.
class ClientLimiter {
 public:
  // For a client's connections or its requests in progress. Each `limit_id` has its own counts.
  // Returns false, and counts nothing, if the client already has `max_count`.
  bool try_increment(const net::IpAddress& client, unsigned max_count, std::uint64_t limit_id = 0);
  void decrement(const net::IpAddress& client, std::uint64_t limit_id = 0);

  // Applies the limits of a routed request, which are its path's or else the server's. `previous`
  // is the stream whose response must be sent first, or null. Returns false if a limit is exceeded.
  bool admit_request(http::Stream& stream, const http::Stream* previous,
                     const config::Settings& settings, Instant now);

  // False if the request exceeds `rate`, with bursts of `burst`. Lock-free.
  bool consume_rate_token(const net::IpAddress& client, const routing::ClientLimit& rate,
                          unsigned burst, Instant now);

 private:
  static constexpr std::size_t way_count = 8;
  static constexpr std::size_t set_count = 1 << 14;

  std::mutex mutex_;
  boost::unordered_flat_map<std::uint64_t, unsigned> counts_;

  // A slot holds a client's fingerprint and its theoretical arrival time in microseconds. A new
  // client replaces the one in its set with the earliest time, so many addresses can neither grow
  // the table nor evict the clients that are at their limit.
  os::Mapping slots_{set_count * way_count * sizeof(std::uint64_t)};
};

}  // namespace prws::server
