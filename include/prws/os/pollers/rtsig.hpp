#pragma once

#include "prws/os/pollers/descriptor_list.hpp"
#include "prws/os/process.hpp"
#include "prws/os/thread.hpp"

namespace prws::os {

// Each socket queues a real-time signal to the waiting thread when its state changes. If the queue
// is full, the kernel sends SIGIO instead and events are lost, so all descriptors are polled once.
class RtSigPoller : public DescriptorListPoller {
 public:
  explicit RtSigPoller(std::function<void()> on_overflow) : on_overflow_(std::move(on_overflow)) {}

  bool add(int fd, Events interest) override;
  void remove(int fd) override;
  void on_close(int fd) override;
  std::span<const Readiness> wait(Duration timeout) override;

 protected:
  virtual void handle_overflow() { on_overflow_(); }

  // Disables signals until the next `RtSigPoller::wait`.
  void stop_signals() { send_signals_to(no_thread); }

 private:
  static constexpr ThreadId no_thread = 0;

  void send_signals_to(ThreadId thread);
  bool read_signals(bool read_all);
  std::span<const Readiness> poll_all_descriptors();

  std::function<void()> on_overflow_;
  const SignalDescriptor signals_{SIGRTMIN, SIGIO};
  std::vector<Readiness> signalled_;

  std::mutex redirect_mutex_;  // keeps a socket open while its signal owner changes
  ThreadId receiver_ = no_thread;
  std::vector<Readiness> newly_added_;
};

}  // namespace prws::os
