#include "prws/os/ring.hpp"

#include <atomic>

#include "prws/os/descriptor.hpp"

namespace prws::os {
namespace {

constexpr Duration max_ring_retry_delay = 10min;

std::atomic<Ring::FailureCallback> ring_failure_callback = nullptr;

}  // namespace

Ring::~Ring() {
  if (error_ == 0) io_uring_queue_exit(&ring_);
}

void Ring::set_failure_callback(FailureCallback callback) { ring_failure_callback = callback; }

void Ring::initialize() {
  constexpr unsigned linux_6_1_flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
  retry_time_ = Instant::max();
  error_ = -io_uring_queue_init(max_transfers, &ring_, linux_6_1_flags);
  if (error_ == EINVAL) error_ = -io_uring_queue_init(max_transfers, &ring_, 0);
  // Before Linux 5.7, socket operations ran on a kernel thread or were not supported.
  if (error_ == 0 && (ring_.features & IORING_FEAT_FAST_POLL) == 0) {
    io_uring_queue_exit(&ring_);
    error_ = ENOSYS;
  }
  if (is_resource_exhaustion(error_)) schedule_retry();
}

// Unsubmitted entries would otherwise run with the next batch, on buffers that have been reused.
void Ring::discard_ring(int error) {
  io_uring_queue_exit(&ring_);
  error_ = error;
  schedule_retry();
}

void Ring::schedule_retry() {
  if (const FailureCallback callback = ring_failure_callback) callback(error_, retry_delay_);
  retry_time_ = Clock::now() + retry_delay_;
  retry_delay_ = std::min(2 * retry_delay_, max_ring_retry_delay);
}

bool Ring::try_recover() {
  if (retry_time_ != Instant::max() && Clock::now() >= retry_time_) initialize();
  return error_ == 0;
}

}  // namespace prws::os
