#pragma once

#include "prws/cache/blocking_job.hpp"
#include "prws/http/body_source.hpp"

namespace prws::handlers {

// A blocking job whose result belongs to one stream. Its stage wakes the connection and deletes the
// job, so it never passes through the resource manager.
class ConnectionJob : public cache::BlockingJob {
 public:
  explicit ConnectionJob(http::ConnectionId id) : BlockingJob(Kind::disk), connection(id) {}

  const http::ConnectionId connection;  // negative for none
};

}  // namespace prws::handlers
