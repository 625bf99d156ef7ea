#pragma once

#include <atomic>
#include <thread>
#include <unordered_map>

#include "prws/net/address.hpp"
#include "prws/os/epoll.hpp"

namespace prws::webstone {

// Connections that each send `text` once and then stay idle. A dedicated thread opens them, and
// replaces those that the server closes.
class IdleConnections {
 public:
  IdleConnections(net::Address server, unsigned count, std::string text);
  ~IdleConnections();

  // The number of open connections that have sent `text`.
  std::size_t get_established_count() const { return established_count_; }

 private:
  struct IdleConnection {
    os::Descriptor socket;
    bool has_sent = false;
  };

  void run();
  bool process_connection(IdleConnection& connection);

  const net::Address server_;
  const unsigned count_;
  const std::string text_;
  os::Epoll epoll_;
  std::unordered_map<int, IdleConnection> open_;
  std::atomic<std::size_t> established_count_ = 0;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_{&IdleConnections::run, this};
};

}  // namespace prws::webstone
