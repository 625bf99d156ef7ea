#pragma once

#include <functional>
#include <string>

#include "prws/admin/stats_snapshot.hpp"
#include "prws/config/sources.hpp"

namespace prws::admin {

// In order of increasing urgency.
enum class ShutdownMode {
  drain,     // fail /ready for timeouts.drain_notice, then as `graceful`
  graceful,  // stop accepting, and finish the responses in progress
  immediate
};

// The operations that admin commands perform on the running server. A call that throws has changed
// nothing.
class Control {
 public:
  virtual ~Control() = default;

  virtual StatsSnapshot get_stats() const = 0;
  virtual config::ConfigSources get_sources() const = 0;
  virtual config::Settings get_settings() const = 0;

  // Calls `edit` on the config sources, and returns after the result has been applied.
  virtual void change_settings(const std::function<void(config::ConfigSources&)>& edit) = 0;

  // These return a message for the operator.
  virtual std::string reload() = 0;
  virtual std::string upgrade(const std::string& program) = 0;

  virtual void reopen_logs() = 0;
  virtual void purge_cache() = 0;
  virtual void access_response_cache(const std::function<void(cache::ResponseCache&)>& access) = 0;
  virtual void renew_certificate(std::string_view host) = 0;  // returns before the order
  virtual void stop(ShutdownMode mode) = 0;
};

}  // namespace prws::admin
