#include "prws/acme/cancellation.hpp"

#include "prws/acme/error.hpp"

namespace prws::acme {

void Cancellation::cancel() {
  is_cancelled_ = true;
  poller_.interrupt();
}

void Cancellation::throw_if_cancelled() const {
  if (is_cancelled_) throw Cancelled();
}

bool Cancellation::wait_for_socket(int socket, os::Events interest, Instant deadline) {
  os::check_syscall(poller_.add(socket, os::to_kernel_events(interest)) ? 0 : -1, "epoll_ctl");
  bool is_ready = false;
  while (!is_ready && !is_cancelled_ && Clock::now() < deadline)
    is_ready = !poller_.wait(deadline - Clock::now()).empty();
  poller_.remove(socket);
  throw_if_cancelled();
  return is_ready;
}

void Cancellation::sleep_until(Instant deadline) {
  while (!is_cancelled_ && Clock::now() < deadline) poller_.wait(deadline - Clock::now());
  throw_if_cancelled();
}

}  // namespace prws::acme
