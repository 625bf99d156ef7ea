#pragma once

#include <atomic>
#include <boost/smart_ptr/local_shared_ptr.hpp>
#include <boost/smart_ptr/make_local_shared.hpp>
#include <mutex>

#include "prws/config/settings.hpp"
#include "prws/util/assert.hpp"

namespace prws::config {

// One immutable version of the settings. Its reference count is not atomic, so it must stay on the
// thread that obtained it.
using SettingsSnapshot = boost::local_shared_ptr<const Settings>;

// The current settings, for any thread. Each thread caches a snapshot, and takes the mutex only to
// replace it after a `publish`.
class SettingsStore {
 public:
  explicit SettingsStore(Settings settings) { publish(std::move(settings)); }

  void publish(Settings settings) {
    static std::atomic<std::uint64_t> last_generation = 0;  // all stores share the threads' caches
    const std::lock_guard lock(mutex_);
    settings_ = std::move(settings);
    generation_ = ++last_generation;
  }

  SettingsSnapshot get_snapshot() const {
    thread_local struct {
      std::uint64_t generation = 0;
      SettingsSnapshot snapshot;
    } cached;
    if (cached.generation != generation_) [[unlikely]] {
      const std::lock_guard lock(mutex_);
      cached = {generation_, boost::make_local_shared<Settings>(settings_)};
    }
    PRWS_ASSERT(cached.snapshot);
    return cached.snapshot;
  }

  // The snapshot lives until the end of the full expression, so do not keep a reference into it.
  SettingsSnapshot operator->() const { return get_snapshot(); }

 private:
  mutable std::mutex mutex_;
  Settings settings_;
  std::atomic<std::uint64_t> generation_ = 0;
};

}  // namespace prws::config
