#pragma once

#include "prws/cache/release_queue.hpp"
#include "prws/config/settings.hpp"
#include "prws/http/stream_pool.hpp"
#include "prws/telemetry/counters.hpp"
#include "prws/telemetry/log_file.hpp"

namespace prws::server {

// Where every stream ends. One thread creates it for one batch.
class RequestFinalizer {
 public:
  RequestFinalizer(const config::Settings& settings, cache::ReleaseQueue& releases,
                   telemetry::LogFile& access_log, Instant now)
      : settings_(settings), releases_(releases), access_log_(access_log), now_(now) {}

  // Counts and logs each stream whose response has started, lets its handler release what it
  // holds, and moves it to `pool`.
  void finalize_streams(http::StreamList& streams, http::StreamPool& pool);

 private:
  void record_response(const http::Stream& stream);
  void log_request(const http::Stream& stream);

  const config::Settings& settings_;
  cache::ReleaseQueue::Collector releases_;
  telemetry::LogFile& access_log_;
  Instant now_;
};

}  // namespace prws::server
