#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "prws/os/descriptor.hpp"
#include "prws/os/epoll.hpp"
#include "prws/os/reserved_descriptors.hpp"

namespace prws::admin {

// A single-threaded server for the admin socket and the metrics listener. It is independent of the
// pipeline, so it responds under any load, and no client can block it.
class AdminServer {
 public:
  struct Response {
    std::string text;
    bool should_close = false;
  };

  // Removes one request from the front of `input` and returns its response, or returns nullopt if
  // more input is needed.
  using RequestHandler =
      std::function<std::optional<Response>(std::string& input, bool input_ended)>;

  // Duplicates `listeners`. Throws std::system_error.
  AdminServer(std::string thread_name, const std::vector<int>& listeners, RequestHandler handler);
  ~AdminServer();

  // Leaves new connections to the process that has inherited the listeners. Thread-safe.
  void close_listeners();

  // Stops the thread and closes the listeners. Clients stay connected until the server is
  // destroyed.
  void stop();

 private:
  struct Client {
    os::Descriptor socket;
    std::string input;
    std::string output;
    bool input_ended = false;
    bool should_close = false;
    Instant last_request_time;
  };

  void run();
  void accept_client(int listener);
  bool process_client(Client& client);

  std::vector<os::Descriptor> listeners_;  // accessed only by the server's thread once it runs
  RequestHandler handler_;
  os::Epoll poller_;
  std::map<int, Client> clients_;
  os::ReservedDescriptors reserved_descriptors_{1};
  std::atomic<bool> is_accepting_ = true;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace prws::admin
