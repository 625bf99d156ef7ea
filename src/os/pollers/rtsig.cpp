#include "prws/os/pollers/rtsig.hpp"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace prws::os {
namespace {

void set_signal_owner(int fd, ThreadId thread) {
  if (thread != 0) {
    const f_owner_ex owner{F_OWNER_TID, thread};
    ::fcntl(fd, F_SETOWN_EX, &owner);
    ::fcntl(fd, F_SETSIG, SIGRTMIN);
  }
  ::fcntl(fd, F_SETFL, thread != 0 ? O_NONBLOCK | O_ASYNC : O_NONBLOCK);
}

// A signal does not distinguish data from a FIN, so a short read does not prove that there is no
// EOF pending.
Events band_to_events(std::uint32_t band) { return from_kernel_events(band) | peer_closed; }

}  // namespace

// Events before registration raise no signal, so a new descriptor is reported as ready.
bool RtSigPoller::add(int fd, Events interest) {
  const std::lock_guard lock(redirect_mutex_);
  DescriptorListPoller::add(fd, interest);
  if (receiver_ == no_thread) return true;
  set_signal_owner(fd, receiver_);
  if (newly_added_.empty()) interrupt();
  newly_added_.push_back({fd, band_to_events(POLLIN | POLLOUT)});
  return true;
}

void RtSigPoller::remove(int fd) {
  on_close(fd);
  set_signal_owner(fd, no_thread);
}

void RtSigPoller::on_close(int fd) {
  const std::lock_guard lock(redirect_mutex_);
  DescriptorListPoller::remove(fd);
}

std::span<const Readiness> RtSigPoller::wait(Duration timeout) {
  // True on the first call, after `stop_signals`, and when a resize has given this poller a new
  // thread.
  thread_local const ThreadId thread = get_thread_id();
  if (receiver_ != thread) {
    signals_.block_in_this_thread();
    send_signals_to(thread);
    return poll_all_descriptors();
  }
  std::array<pollfd, 2> sources{{{signals_.get_fd(), POLLIN, 0}, {get_interrupt_fd(), POLLIN, 0}}};
  ::poll(sources.data(), sources.size(), to_timeout_milliseconds(timeout));
  signalled_.clear();
  if (sources[1].revents != 0) {
    clear_interrupt();
    const std::lock_guard lock(redirect_mutex_);
    signalled_.swap(newly_added_);
  }
  if (sources[0].revents == 0 || read_signals(false)) return signalled_;
  read_signals(true);
  handle_overflow();
  return poll_all_descriptors();
}

void RtSigPoller::send_signals_to(ThreadId thread) {
  const std::lock_guard lock(redirect_mutex_);
  receiver_ = thread;
  newly_added_.clear();
  for (const int fd : list_descriptors()) set_signal_owner(fd, thread);
}

// Reads one batch of signals, or all of them if `read_all`. Returns false if one was SIGIO.
bool RtSigPoller::read_signals(bool read_all) {
  std::array<signalfd_siginfo, max_transfers> batch;
  bool has_no_overflow = true;
  ssize_t size = 0;
  do {
    size = std::max<ssize_t>(::read(signals_.get_fd(), batch.data(), sizeof batch), 0);
    for (const signalfd_siginfo& signal : std::span(batch).first(size / sizeof batch[0])) {
      has_no_overflow &= signal.ssi_signo != SIGIO;
      if (signal.ssi_signo != SIGIO) {
        signalled_.push_back({signal.ssi_fd, band_to_events(signal.ssi_band)});
      }
    }
  } while (read_all && size == sizeof batch);
  return has_no_overflow;
}

// Polls both directions, because the caller must also record edges that it is not yet waiting for.
std::span<const Readiness> RtSigPoller::poll_all_descriptors() {
  return poll_snapshot([](std::span<pollfd> list) {
    for (pollfd& entry : list) entry = {get_descriptor(entry), POLLIN | POLLOUT | POLLRDHUP, 0};
    ::poll(list.data() + 1, list.size() - 1, 0);  // `wait` handles the interrupt descriptor
  });
}

std::unique_ptr<Poller> make_rtsig(const PollerConfig& config) {
  return std::make_unique<RtSigPoller>(config.on_overflow);
}

}  // namespace prws::os
