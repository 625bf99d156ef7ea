#include "prws/webstone/idle_connections.hpp"

#include "prws/net/socket.hpp"

namespace prws::webstone {
namespace {

// Limits the connect rate, so that it neither overflows the listen backlog nor adds significant
// load.
constexpr std::size_t max_pending_connects = 100;
constexpr Duration connect_interval = 10ms;

}  // namespace

IdleConnections::IdleConnections(net::Address server, unsigned count, std::string text)
    : server_(server), count_(count), text_(std::move(text)) {}

IdleConnections::~IdleConnections() {
  is_stopping_ = true;
  epoll_.interrupt();
  thread_.join();
}

void IdleConnections::run() {
  for (Instant next_connect_time = Clock::now(); !is_stopping_;) {
    if (Clock::now() >= next_connect_time) {
      next_connect_time = Clock::now() + connect_interval;
      while (open_.size() <
             std::min<std::size_t>(count_, established_count_ + max_pending_connects)) {
        os::Descriptor socket = net::start_connect(server_);
        if (!socket || !epoll_.add(socket.get(), os::Epoll::edge_triggered)) break;
        const int fd = socket.get();
        open_[fd].socket = std::move(socket);
      }
    }
    for (const auto [socket, events] :
         epoll_.wait(open_.size() < count_ ? connect_interval : os::no_timeout)) {
      IdleConnection& connection = open_.at(socket);
      if (process_connection(connection)) continue;
      if (connection.has_sent) --established_count_;
      open_.erase(socket);
    }
  }
}

// Returns false if the connection has closed.
bool IdleConnections::process_connection(IdleConnection& connection) {
  if (!connection.has_sent) {
    const ssize_t sent = net::send_bytes(connection.socket.get(), text_);
    if (sent < 0) return sent == -EAGAIN;
    connection.has_sent = true;
    ++established_count_;
  }
  for (;;) {
    if (const ssize_t size = net::skip_bytes(connection.socket.get()); size <= 0) {
      return size == -EAGAIN;
    }
  }
}

}  // namespace prws::webstone
