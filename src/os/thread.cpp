#include "prws/os/thread.hpp"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "prws/os/file.hpp"

namespace prws::os {

ThreadId get_thread_id() { return ::gettid(); }

unsigned get_current_core() { return static_cast<unsigned>(::sched_getcpu()); }

std::thread start_thread(std::string name, std::function<void()> function) {
  try {
    return std::thread([name = std::move(name), function = std::move(function)] {
      ::prctl(PR_SET_NAME, name.c_str());
      function();
    });
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(),
                            "cannot start a thread (check ulimit -u, ulimit -v and TasksMax)");
  }
}

int set_nice(ThreadId thread, int nice) {
  return ::setpriority(PRIO_PROCESS, static_cast<id_t>(thread), nice) == 0 ? 0 : errno;
}

int get_nice(ThreadId thread) { return ::getpriority(PRIO_PROCESS, static_cast<id_t>(thread)); }

bool is_thread_runnable(ThreadId thread) try {
  return read_file(fmt::format("/proc/self/task/{}/stat", thread)).find(") R ") !=
         std::string::npos;
} catch (const std::system_error&) {
  return false;
}

void sleep_precisely(Duration duration) {
  [[maybe_unused]] thread_local const int slack_result = ::prctl(PR_SET_TIMERSLACK, 1000);
  std::this_thread::sleep_for(duration);
}

void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected, Instant deadline) {
  const Duration since_boot = deadline.time_since_epoch();
  const timespec timeout{since_boot / 1s, (since_boot % 1s) / 1ns};
  ::syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected,
            deadline == Instant::max() ? nullptr : &timeout, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(std::atomic<std::uint32_t>& word) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace prws::os
