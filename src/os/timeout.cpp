#include "prws/os/timeout.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>
#include <stdexcept>

#include "prws/os/thread.hpp"

namespace prws::os {
namespace {

constexpr Duration progress_timeout = 5s;

struct Progress {
  std::mutex mutex;
  std::condition_variable finished;
  bool is_finished = false;
  Instant deadline = Clock::now() + progress_timeout;
  std::string path;
};

thread_local Progress* current_progress = nullptr;

}  // namespace

void run_on_monitored_thread(std::function<void()> function) {
  const auto progress = std::make_shared<Progress>();
  std::thread thread = start_thread("prws-config", [progress, function = std::move(function)] {
    current_progress = progress.get();
    function();
    current_progress = nullptr;
    const std::lock_guard lock(progress->mutex);
    progress->is_finished = true;
    progress->finished.notify_one();
  });

  std::unique_lock lock(progress->mutex);
  while (!progress->is_finished) {
    const Instant deadline = progress->deadline;
    if (Clock::now() >= deadline) {
      thread.detach();
      throw std::runtime_error(
          fmt::format("{} timed out after {}s",
                      progress->path.empty() ? "file system access" : "reading " + progress->path,
                      progress_timeout / 1s));
    }
    progress->finished.wait_until(lock, deadline);
  }
  lock.unlock();
  thread.join();
}

void report_progress(std::string_view path) {
  if (current_progress == nullptr) return;
  const std::lock_guard lock(current_progress->mutex);
  current_progress->deadline = Clock::now() + progress_timeout;
  current_progress->path = path;
}

}  // namespace prws::os
