#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <span>

#include "prws/net/address.hpp"
#include "prws/os/clock.hpp"
#include "prws/os/descriptor.hpp"

// Non-blocking TCP sockets. Functions that return a number return -errno on failure.
namespace prws::net {

// Throws std::system_error. An IPv6 socket is IPV6_V6ONLY.
os::Descriptor bind_socket(const Address& address);

// Sets the options that accepted sockets inherit, and listens. Also works on an inherited listener.
void start_listening(int socket, unsigned backlog);

// With `defer_accept`, a connection enters the accept queue only when its first data arrives.
int set_listen_backlog(int listener, unsigned backlog, bool defer_accept);
unsigned get_accept_queue_length(int listener);

// Returns nullopt unless `socket` is a TCP socket.
std::optional<Address> get_local_address(int socket);

// Starts a non-blocking connect. On failure, returns an invalid descriptor and sets errno.
os::Descriptor start_connect(const Address& address);

// The result of a connect that has completed: 0 or an errno.
int get_connect_error(int socket);
void set_no_delay(int socket);

int accept_connection(int listener, IpAddress& peer);

// With `more`, the kernel delays a partial segment until more data is sent.
constexpr int get_send_flags(bool more) {
  return MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0);
}

ssize_t receive_bytes(int socket, std::span<char> buffer);
ssize_t peek_byte(int socket);   // 1 if there is input, and 0 at its end
ssize_t skip_bytes(int socket);  // discards input without copying it
ssize_t send_bytes(int socket, std::string_view bytes, bool more = false);
ssize_t send_file(int socket, int file, std::uint64_t offset, std::size_t size);

// The socket is writable only while fewer than `bytes` are unsent. 0 restores the system default.
void set_notsent_lowat(int socket, int bytes);

struct TcpProgress {
  std::uint64_t acknowledged = 0;  // bytes
  Duration since_sent{};           // since data was last sent
  Duration since_last_ack{};       // from the peer
};
TcpProgress get_tcp_progress(int socket);

// Bytes that were written, and that the peer has not acknowledged.
int get_unacknowledged_size(int socket);

void shut_down_sending(int socket);

// Makes the close send a reset and discard unsent data.
void set_reset_on_close(int socket);

}  // namespace prws::net
