#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "prws/acme/cancellation.hpp"
#include "prws/acme/challenge.hpp"
#include "prws/acme/host_state.hpp"

namespace prws::acme {

// Reads the stored state of each host that needs a certificate. It blocks, and reports progress to
// os::run_with_timeout.
std::vector<HostState> load_host_states(const config::Settings& settings);

// The certificates of the hosts that use ACME. Its thread obtains and renews them, one at a time.
// The mutex is never held during I/O, so a slow CA or disk delays no handshake. Thread-safe, except
// that one thread must start, stop and destroy it.
class Manager {
 public:
  explicit Manager(const config::Settings& settings)
      : settings_(settings.acme), storage_(settings) {}
  ~Manager();

  // Without a plain HTTP listener, http-01 is not tried.
  void start_thread(bool has_http_listener);

  // Aborts an order in progress and releases the lock. The certificates stay available.
  void request_stop();

  // Returns false if the thread is blocked on a disk or a DNS lookup. The process must then exit
  // without destroying this.
  bool wait_until_stopped();

  // Hosts that are already known keep their state. The files of every host are read again.
  void replace_hosts(std::vector<HostState> states);

  // Orders a certificate regardless of renewal time and backoff. Returns false for an unknown host.
  bool request_renewal(std::string_view host);

  // These return null if there is none. The second reads the disk.
  std::shared_ptr<const Certificate> find_certificate(std::string_view host) const;
  std::shared_ptr<const tls::CertifiedKey> find_challenge_certificate(std::string_view host);

  std::vector<HostReport> list_reports() const;

 private:
  struct Entry {
    HostState state;  // only the thread changes it
    Instant next_check = {};
    bool is_renewal_requested = false;
  };

  void run_checks(const std::vector<ChallengeType>& challenge_types);
  std::vector<std::string> list_due_hosts() const;
  void wait_for_due_host();
  std::optional<HostState> begin_check(const std::string& host);
  void finish_check(const HostState& state, Duration delay);
  void publish_state(const HostState& state);

  const config::AcmeSettings settings_;
  const Storage storage_;
  Cancellation cancellation_;
  TlsChallengeReader challenge_reader_;

  mutable std::mutex mutex_;
  std::condition_variable schedule_changed_;
  std::map<std::string, Entry, std::less<>> entries_;  // by host

  std::promise<void> thread_exit_;
  std::thread thread_;
};

}  // namespace prws::acme
