#include "prws/net/socket.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace prws::net {
namespace {

union KernelAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

KernelAddress to_kernel_address(const Address& address) {
  KernelAddress result{};
  if (address.ip.is_v4()) {
    result.v4 = {AF_INET, htons(address.port), {}, {}};
    std::memcpy(&result.v4.sin_addr, address.ip.get_native_bytes().data(),
                sizeof result.v4.sin_addr);
  } else {
    result.v6 = {AF_INET6, htons(address.port), 0, {}, 0};
    std::memcpy(&result.v6.sin6_addr, address.ip.get_native_bytes().data(),
                sizeof result.v6.sin6_addr);
  }
  return result;
}

Address from_kernel_address(const KernelAddress& address) {
  if (address.any.sa_family == AF_INET) {
    return {IpAddress::from_v4(&address.v4.sin_addr), ntohs(address.v4.sin_port)};
  }
  Address result{{}, ntohs(address.v6.sin6_port)};
  std::memcpy(result.ip.bytes.data(), &address.v6.sin6_addr, result.ip.bytes.size());
  return result;
}

template <class Value>
void set_option(int socket, int level, int name, Value value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

tcp_info get_tcp_info(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

}  // namespace

os::Descriptor bind_socket(const Address& address) {
  const KernelAddress kernel_address = to_kernel_address(address);
  os::Descriptor socket(os::check_syscall(
      ::socket(kernel_address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (!address.ip.is_v4()) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 1);
  os::check_syscall(::bind(socket.get(), &kernel_address.any, sizeof kernel_address), "bind");
  return socket;
}

void start_listening(int socket, unsigned backlog) {
  os::check_syscall(::fcntl(socket, F_SETFL, O_NONBLOCK), "fcntl");
  set_no_delay(socket);
  os::check_syscall(set_listen_backlog(socket, backlog, true), "listen");
}

int set_listen_backlog(int listener, unsigned backlog, bool defer_accept) {
  set_option(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, defer_accept ? 1 : 0);
  return ::listen(listener, static_cast<int>(backlog)) == 0 ? 0 : -errno;
}

// For a listener, tcpi_unacked is the accept queue length, which `ss` shows as Recv-Q.
unsigned get_accept_queue_length(int listener) { return get_tcp_info(listener).tcpi_unacked; }

std::optional<Address> get_local_address(int socket) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  ::getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
  KernelAddress address{};
  size = sizeof address;
  if (protocol != IPPROTO_TCP || ::getsockname(socket, &address.any, &size) != 0) {
    return std::nullopt;
  }
  return from_kernel_address(address);
}

os::Descriptor start_connect(const Address& address) {
  const KernelAddress kernel_address = to_kernel_address(address);
  os::Descriptor socket(
      ::socket(kernel_address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const bool is_connecting =
      socket && (::connect(socket.get(), &kernel_address.any, sizeof kernel_address) == 0 ||
                 errno == EINPROGRESS);
  return is_connecting ? std::move(socket) : os::Descriptor();
}

int get_connect_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

void set_no_delay(int socket) { set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

int accept_connection(int listener, IpAddress& peer) {
  KernelAddress address{};
  socklen_t size = sizeof address;
  const int socket = ::accept4(listener, &address.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket < 0) return -errno;
  peer = from_kernel_address(address).ip;
  return socket;
}

ssize_t receive_bytes(int socket, std::span<char> buffer) {
  const ssize_t size = ::recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
  return size < 0 ? -errno : size;
}

ssize_t peek_byte(int socket) {
  char byte = 0;
  const ssize_t size = ::recv(socket, &byte, 1, MSG_DONTWAIT | MSG_PEEK);
  return size < 0 ? -errno : size;
}

ssize_t skip_bytes(int socket) {
  // A raw system call, because _FORTIFY_SOURCE and the sanitizers treat the length as a buffer
  // size.
  const ssize_t size =
      ::syscall(SYS_recvfrom, socket, nullptr, 1 << 24, MSG_DONTWAIT | MSG_TRUNC, nullptr, nullptr);
  return size < 0 ? -errno : size;
}

ssize_t send_bytes(int socket, std::string_view bytes, bool more) {
  const ssize_t sent = ::send(socket, bytes.data(), bytes.size(), get_send_flags(more));
  return sent < 0 ? -errno : sent;
}

ssize_t send_file(int socket, int file, std::uint64_t offset, std::size_t size) {
  auto position = static_cast<off_t>(offset);
  const ssize_t sent = ::sendfile(socket, file, &position, size);
  return sent < 0 ? -errno : sent;
}

void set_notsent_lowat(int socket, int bytes) {
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, bytes);
}

TcpProgress get_tcp_progress(int socket) {
  const tcp_info info = get_tcp_info(socket);
  return {info.tcpi_bytes_acked, info.tcpi_last_data_sent * 1ms, info.tcpi_last_ack_recv * 1ms};
}

int get_unacknowledged_size(int socket) {
  int size = 0;
  ::ioctl(socket, SIOCOUTQ, &size);
  return size;
}

void shut_down_sending(int socket) { ::shutdown(socket, SHUT_WR); }

void set_reset_on_close(int socket) { set_option(socket, SOL_SOCKET, SO_LINGER, linger{1, 0}); }

}  // namespace prws::net
