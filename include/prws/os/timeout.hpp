#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string_view>

namespace prws::os {

// Runs `function` on a new thread and waits for it. `function` must not throw. Throws
// std::runtime_error, and abandons the thread, if 5 seconds pass without `report_progress`.
void run_on_monitored_thread(std::function<void()> function);

// Inside `run_with_timeout`, restarts the timeout and records `path` for its error message. Call it
// before each file access. On any other thread it does nothing.
void report_progress(std::string_view path);

// Runs a function that may block indefinitely on an unresponsive mount, and returns its result.
// The function can outlive this call after a timeout, so it must own everything that it uses.
template <class Function>
auto run_with_timeout(Function function) {
  const auto task =
      std::make_shared<std::packaged_task<decltype(function())()>>(std::move(function));
  auto result = task->get_future();
  run_on_monitored_thread([task] { (*task)(); });
  return result.get();
}

}  // namespace prws::os
