#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>

#include "prws/os/poller.hpp"

// Batches of non-blocking socket operations. A batch is one io_uring submission if io_uring is
// available and that saves a system call, and otherwise one system call for each operation.
namespace prws::net {

struct Transfer {
  int socket = -1;
  std::span<char> bytes;
  bool more = false;   // more data or a close follows, so delay a partial segment
  ssize_t result = 0;  // bytes transferred, or -errno
};

// A short read has emptied the socket, except for a FIN that shared its edge with the data.
constexpr bool has_emptied_socket(std::size_t size, std::size_t requested_size, bool has_fin) {
  return size == 0 || (size < requested_size && !has_fin);
}

void receive_all(std::span<Transfer> transfers, bool use_ring);
void send_all(std::span<Transfer> transfers, bool use_ring);

// Returns 0 if this process can use io_uring, and otherwise the errno of its setup.
int probe_io_uring();

}  // namespace prws::net
