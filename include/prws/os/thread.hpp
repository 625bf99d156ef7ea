#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

#include "prws/os/clock.hpp"

namespace prws::os {

using ThreadId = int;

ThreadId get_thread_id();

// The index of the core that this thread is running on. It may change at any time.
unsigned get_current_core();

// Starts a thread. Linux truncates `name` to 15 bytes. Throws std::system_error.
std::thread start_thread(std::string name, std::function<void()> function);

// Returns 0 or an errno. Lowering the value requires CAP_SYS_NICE or a raised RLIMIT_NICE.
int set_nice(ThreadId thread, int nice);
int get_nice(ThreadId thread);

// True if the thread is running or in a run queue. False if its state cannot be read from /proc.
bool is_thread_runnable(ThreadId thread);

// Sleeps without the kernel's default timer slack of 50 microseconds.
void sleep_precisely(Duration duration);

// Sleeps while `word` equals `expected`, until it is woken or `deadline` passes. May return
// spuriously. std::atomic::wait is not used because it has no deadline and yields several times
// before it sleeps.
void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected,
                Instant deadline = Instant::max());
void futex_wake(std::atomic<std::uint32_t>& word);

}  // namespace prws::os
