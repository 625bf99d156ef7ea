#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "prws/os/clock.hpp"
#include "prws/util/relaxed_counter.hpp"

// Each thread has its own counters, which are summed when they are read.
namespace prws::telemetry {

// One row defines a counter for `prws ctl stats`, the metrics and the reference. `prws ctl sample`
// identifies the rows of both tables by position, so add new rows at the end.
#define PRWS_COUNTERS(ROW)                                                                     \
  ROW(connections_accepted, "Connections accepted")                                            \
  ROW(connections_refused, "Connections that got a 503 at the connection or descriptor limit") \
  ROW(tls_handshakes, "TLS handshakes completed")                                              \
  ROW(tls_resumptions, "TLS handshakes that resumed a session")                                \
  ROW(http2_connections, "Connections that used HTTP/2")                                       \
  ROW(requests, "Requests that got a response, complete or not")                               \
  ROW(requests_limited, "Requests that got a 429 because of a client limit")                   \
  ROW(replies_2xx, "Responses with a 2xx status")                                              \
  ROW(replies_3xx, "Responses with a 3xx status")                                              \
  ROW(replies_4xx, "Responses with a 4xx status")                                              \
  ROW(replies_5xx, "Responses with a 5xx status")                                              \
  ROW(received_bytes, "Bytes read from clients")                                               \
  ROW(sent_bytes, "Bytes written to clients")                                                  \
  ROW(read_pauses, "Pauses of busy read workers, which collect larger batches")                \
  ROW(cache_hits, "Lookups of a URL, an error page or a password that were cached")            \
  ROW(cache_misses, "Lookups that needed a load")                                              \
  ROW(cache_loads, "Loads started in the file stage or the auth stage")                        \
  ROW(cache_evictions, "Entries evicted to stay within the cache's limits")                    \
  ROW(cache_invalidations, "Entries removed because their files or rules may have changed")    \
  ROW(fetches, "Reads of a part of an uncached file by the file stage")                        \
  ROW(compressions, "Files compressed by the compress stage")                                  \
  ROW(password_checks, "Passwords hashed by the auth stage")                                   \
  ROW(signal_overflows, "Overflows of the signal queue of rtsig or hybrid")                    \
  ROW(log_lines_dropped, "Log lines dropped because the disk was full or slow")                \
  ROW(upstream_requests, "Requests that were routed to an upstream")                           \
  ROW(upstream_connections, "Connections opened to upstream servers for requests")             \
  ROW(upstream_retries, "Further attempts after a failed connect or a closed connection")      \
  ROW(upstream_cancellations, "Forwarded requests whose client left or sent a malformed body") \
  ROW(upstream_tunnels, "WebSocket tunnels established")                                       \
  ROW(upstream_dropped_headers, "Request headers not forwarded because the name has _ or .")   \
  ROW(response_cache_hits, "Requests that got a cached response without a revalidation")       \
  ROW(response_cache_misses, "Requests that started a fill, and got its response")             \
  ROW(response_cache_stale_hits, "Requests that got a stale response, as it or they allowed")  \
  ROW(response_cache_revalidations, "Requests whose cached response the upstream confirmed")   \
  ROW(response_cache_collapsed, "Requests that got the response of another request's fill")    \
  ROW(response_cache_bypasses, "Requests on a cached path that were forwarded directly")       \
  ROW(response_cache_evictions, "Entries evicted to stay within response_cache.max_bytes")     \
  ROW(response_cache_stores, "Responses stored or updated in the response cache")              \
  ROW(response_cache_invalidations,                                                            \
      "URLs removed by a purge, or by a request with an unsafe method")

// Every reason for which a connection closes.
#define PRWS_CLOSE_REASONS(ROW)                                                              \
  ROW(completed, "The last response was sent")                                               \
  ROW(client_closed, "The client closed the connection")                                     \
  ROW(client_reset, "A read or a write failed")                                              \
  ROW(idle_timeout, "No request arrived within timeouts.idle")                               \
  ROW(head_timeout, "A handshake or a request head was not complete within timeouts.head")   \
  ROW(send_timeout, "The client accepted less than 4 KiB within timeouts.send")              \
  ROW(disk_timeout, "A read of the file did not complete within timeouts.disk")              \
  ROW(file_failed, "The file changed or became unreadable during the response")              \
  ROW(bad_proxy_header, "The connection did not start with a valid PROXY header")            \
  ROW(handshake_failed, "The TLS handshake failed")                                          \
  ROW(http2_abuse, "The client exceeded an HTTP/2 limit, or sent data that is not HTTP/2")   \
  ROW(evicted, "The connection was waiting when the connection or memory limit was reached") \
  ROW(drained, "The connection was idle while the server was draining")                      \
  ROW(no_room, "The poller refused the socket, or no memory was left for TLS or HTTP/2")     \
  ROW(stopped, "The connection was still open when the server stopped")                      \
  ROW(upstream_failed, "The upstream did not complete a response that had started")

// Every reason for which a forwarded request fails, grouped by the status that it gets.
#define PRWS_UPSTREAM_ERRORS(ROW)                                                           \
  ROW(dns_failed, "502: the server's name has no address")                                  \
  ROW(connect_failed, "502: the server refused the connection, or is unreachable")          \
  ROW(tls_failed, "502: the TLS handshake failed, or the certificate is not trusted")       \
  ROW(connection_closed, "502: the server closed the connection without a response")        \
  ROW(invalid_response, "502: the response is malformed, or its head exceeds 64 KiB")       \
  ROW(truncated_response, "The response ended early; 502 if that was within its head")      \
  ROW(connect_timeout, "504: no connection within upstream.connect_timeout")                \
  ROW(response_timeout, "504: the server sent or accepted nothing within upstream.timeout") \
  ROW(queue_full, "503: the group is at upstream.max_requests and upstream.max_queue")      \
  ROW(queue_timeout, "503: the request was queued for upstream.timeout")                    \
  ROW(no_server, "503: every server of the group is disabled")                              \
  ROW(no_resources, "503: prws is out of file descriptors or connections.memory")           \
  ROW(spool_failed, "503: spool.max_bytes is reached, or spool.directory is not writable")

struct MetricDescription {
  std::string_view name;
  std::string_view help;
};

#define PRWS_NAME(name, help) name,
#define PRWS_DESCRIBED(name, help) {#name, help},
enum class Counter : std::uint8_t { PRWS_COUNTERS(PRWS_NAME) };
enum class CloseReason : std::uint8_t { PRWS_CLOSE_REASONS(PRWS_NAME) };
enum class UpstreamError : std::uint8_t { PRWS_UPSTREAM_ERRORS(PRWS_NAME) };
inline constexpr auto upstream_errors =
    std::to_array<MetricDescription>({PRWS_UPSTREAM_ERRORS(PRWS_DESCRIBED)});
inline constexpr auto counters = std::to_array<MetricDescription>({PRWS_COUNTERS(PRWS_DESCRIBED)});
inline constexpr auto close_reasons =
    std::to_array<MetricDescription>({PRWS_CLOSE_REASONS(PRWS_DESCRIBED)});
#undef PRWS_NAME
#undef PRWS_DESCRIBED

constexpr std::string_view get_name(UpstreamError error) {
  return upstream_errors[static_cast<std::size_t>(error)].name;
}

// Four buckets for each doubling, from a microsecond to over an hour.
constexpr std::size_t latency_buckets = 128;
std::size_t get_bucket_index(Duration latency);
Duration get_bucket_limit(std::size_t bucket);  // every latency in the bucket is below this

template <class Number>
struct Counts {
  std::array<Number, counters.size()> events{};
  std::array<Number, close_reasons.size()> closes{};
  std::array<Number, latency_buckets> latencies{};
  Number latency_ns{};
  std::array<Number, upstream_errors.size()> upstream_failures{};

  Number& operator[](Counter counter) { return events[static_cast<std::size_t>(counter)]; }
  Number& operator[](CloseReason reason) { return closes[static_cast<std::size_t>(reason)]; }
};

Counts<util::RelaxedCounter>& acquire_thread_counts();

inline Counts<util::RelaxedCounter>& get_thread_counts() {
  thread_local Counts<util::RelaxedCounter>* counts = nullptr;
  if (counts == nullptr) [[unlikely]] {
    counts = &acquire_thread_counts();
  }
  return *counts;
}

inline void count(Counter counter, std::uint64_t amount = 1) {
  get_thread_counts()[counter].add(amount);
}
inline void count(CloseReason reason) { get_thread_counts()[reason].add(); }
inline void count(UpstreamError error) {
  get_thread_counts().upstream_failures[static_cast<std::size_t>(error)].add();
}
void record_latency(Duration latency);

using Totals = Counts<std::uint64_t>;

// Since the process started.
Totals sum_counters();

// The latency that this share of the requests stayed under, to within a bucket.
Duration compute_percentile(const std::array<std::uint64_t, latency_buckets>& latencies,
                            double fraction);

}  // namespace prws::telemetry
