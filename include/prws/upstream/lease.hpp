#pragma once

#include "prws/upstream/group.hpp"

namespace prws::upstream {

// What one request holds of a group: a permit, and for each attempt a server and a connection.
class Lease {
 public:
  enum class Status : std::uint8_t {
    connection,    // `get_connection` is open, though it may not be established
    queued,        // the client connection is woken once `has_permit`
    backlog_full,  // call again after a delay
  };

  Lease() = default;
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { release(); }

  void set_group(std::shared_ptr<Group> group, http::ConnectionId client);
  Group& get_group() const { return *group_; }
  http::ConnectionId get_client() const { return permit_.connection; }

  // Starts an attempt. It reuses only a connection that has been idle for less than
  // `max_idle_time`.
  std::variant<Status, Failure> acquire_connection(std::span<const std::string> disabled,
                                                   Duration max_idle_time, Instant now);

  // Ends an attempt, and closes its connection. Returns true if the limit allows another.
  bool fail_attempt(const Failure& failure, Instant now);

  // For a response that may last for hours.
  void release_permit();

  // Puts the connection into the idle pool, and releases the rest.
  void release_for_reuse(Instant now);
  void release();

  bool has_permit() const { return permit_.state == Permit::State::granted; }
  bool is_attempt_open() const { return holds_server_; }
  Connection* get_connection() const { return connection_.get(); }
  Server* get_server() const { return server_.get(); }  // of the last attempt, or null

 private:
  void release_server(std::unique_ptr<Connection> reusable, Instant now);

  std::shared_ptr<Group> group_;
  std::shared_ptr<Server> server_;
  std::unique_ptr<Connection> connection_;
  std::vector<const Server*> failed_servers_;
  Permit permit_;
  std::uint8_t attempt_count_ = 0;
  bool holds_server_ = false;
  bool is_reused_ = false;
  bool was_unreachable_ = false;  // the server of the last attempt
  bool needs_new_connection_ = false;
};

}  // namespace prws::upstream
