#include "prws/admin/admin_server.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "prws/net/socket.hpp"
#include "prws/os/thread.hpp"

namespace prws::admin {
namespace {

constexpr std::size_t max_clients = 32;

}  // namespace

AdminServer::AdminServer(std::string thread_name, const std::vector<int>& listeners,
                         RequestHandler handler)
    : handler_(std::move(handler)) {
  for (const int listener : listeners) {
    const int fd =
        os::check_syscall(::fcntl(listener, F_DUPFD_CLOEXEC, 0), "cannot duplicate a listener");
    listeners_.emplace_back(fd);
    poller_.add(fd, os::Epoll::level_triggered_input);
  }
  thread_ = os::start_thread(std::move(thread_name), [this] { run(); });
}

AdminServer::~AdminServer() { stop(); }

void AdminServer::close_listeners() {
  is_accepting_ = false;
  poller_.interrupt();
}

void AdminServer::stop() {
  is_stopping_ = true;
  poller_.interrupt();
  if (thread_.joinable()) thread_.join();
  listeners_.clear();
}

void AdminServer::run() {
  while (!is_stopping_) {
    if (!is_accepting_) {
      // Closing is not enough: epoll keeps an entry while another process has the socket open.
      for (const os::Descriptor& listener : listeners_) poller_.remove(listener.get());
      listeners_.clear();
    }
    reserved_descriptors_.refill();
    for (const auto [fd, events] : poller_.wait(os::no_timeout)) {
      if (const auto client = clients_.find(fd); client != clients_.end()) {
        if (!process_client(client->second)) clients_.erase(client);
      } else if (is_accepting_ && std::ranges::count(listeners_, fd, &os::Descriptor::get) > 0) {
        accept_client(fd);
      }
    }
  }
}

void AdminServer::accept_client(int listener) {
  if (clients_.size() == max_clients) {
    clients_.erase(std::ranges::min_element(
        clients_, {}, [](const auto& client) { return client.second.last_request_time; }));
  }
  net::IpAddress peer;
  int socket = net::accept_connection(listener, peer);
  if (socket == -EMFILE && reserved_descriptors_.release_one())
    socket = net::accept_connection(listener, peer);
  if (socket == -EMFILE || socket == -ENFILE) {
    std::this_thread::sleep_for(10ms);  // the listener stays readable, so avoid a busy loop
  }
  if (socket < 0) return;
  Client& client = clients_[socket];
  client.socket = os::Descriptor(socket);
  client.last_request_time = Clock::now();
  poller_.add(socket, os::Epoll::edge_triggered);
}

// Returns false if the connection should be closed. Reads only while no output is pending.
bool AdminServer::process_client(Client& client) try {
  for (std::array<char, 4096> buffer; !is_stopping_ || !client.output.empty();) {
    ssize_t result = 0;
    if (!client.output.empty()) {
      result = net::send_bytes(client.socket.get(), client.output);
      if (result > 0) client.output.erase(0, static_cast<std::size_t>(result));
    } else if (client.should_close) {
      return false;
    } else if (auto response = handler_(client.input, client.input_ended)) {
      client.output = std::move(response->text);
      client.should_close = response->should_close;
      client.last_request_time = Clock::now();
    } else {
      client.should_close = client.input_ended;
      result = net::receive_bytes(client.socket.get(), buffer);
      client.input_ended = result == 0;
      if (result > 0) client.input.append(buffer.data(), static_cast<std::size_t>(result));
    }
    if (result < 0) return result == -EAGAIN;
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace prws::admin
