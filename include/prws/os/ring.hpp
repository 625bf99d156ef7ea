#pragma once

#include <liburing.h>

#include <algorithm>
#include <cerrno>

#include "prws/os/poller.hpp"

namespace prws::os {

// An io_uring instance, used only to submit several non-blocking operations in one system call.
// After a failure it is unavailable for a delay that doubles each time, and is then recreated.
class Ring {
 public:
  using FailureCallback = void (*)(int error, Duration retry_delay);

  Ring() { initialize(); }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  static Ring& get_thread_instance() {
    thread_local Ring ring;
    return ring;
  }

  // `callback` runs on the ring's thread after each failure that will be retried.
  static void set_failure_callback(FailureCallback callback);

  // Returns 0 if the ring is available, and otherwise the errno of its last failure.
  int get_error() const { return error_; }

  // Calls `prepare(entry, i)` for each `i` below `count`, which is at most `max_transfers`, and
  // `on_complete(i, result)` for each operation that was submitted. Returns the number submitted.
  // The caller must perform the remaining operations itself.
  std::size_t submit_batch(std::size_t count, auto prepare, auto on_complete) {
    if (error_ != 0 && !try_recover()) return 0;
    for (std::size_t i = 0; i < count; ++i) {
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      prepare(entry, i);
      io_uring_sqe_set_data64(entry, i);
    }
    const int result = io_uring_submit_and_get_events(&ring_);
    const auto submitted_count = static_cast<std::size_t>(std::max(result, 0));
    for (std::size_t completed_count = 0; completed_count < submitted_count;) {
      io_uring_cqe* completion = nullptr;
      if (io_uring_wait_cqe(&ring_, &completion) != 0) continue;
      on_complete(io_uring_cqe_get_data64(completion), completion->res);
      io_uring_cqe_seen(&ring_, completion);
      ++completed_count;
    }
    if (submitted_count < count) discard_ring(result < 0 ? -result : EAGAIN);
    return submitted_count;
  }

 private:
  void initialize();
  void discard_ring(int error);
  void schedule_retry();
  bool try_recover();

  io_uring ring_{};
  int error_ = 0;
  Instant retry_time_ = Instant::max();
  Duration retry_delay_ = 100ms;
};

}  // namespace prws::os
