#include "prws/acme/manager.hpp"

#include <algorithm>

#include "prws/acme/hosts.hpp"
#include "prws/acme/renewer.hpp"
#include "prws/os/thread.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::acme {
namespace {

constexpr Duration stop_timeout = 2s;
constexpr Duration exception_retry_interval = 1min;

std::string normalize_server_name(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  return util::to_lowercase(name);
}

}  // namespace

std::vector<HostState> load_host_states(const config::Settings& settings) {
  std::vector<HostState> states;
  if (!settings.acme.agree_tos) return states;
  const Storage storage(settings);
  for (std::string& host : list_hosts(settings)) {
    try {
      states.emplace_back(HostState{std::move(host)}).load_files(storage);
    } catch (const Error&) {  // the thread's first check reports it
    }
  }
  return states;
}

Manager::~Manager() {
  request_stop();
  if (thread_.joinable()) thread_.join();
}

void Manager::start_thread(bool has_http_listener) {
  std::vector challenge_types{ChallengeType::http, ChallengeType::tls_alpn};
  if (!has_http_listener) challenge_types = {ChallengeType::tls_alpn};
  thread_ = os::start_thread("prws-acme", [this, challenge_types] {
    try {
      for (;;) {
        wait_for_due_host();
        run_checks(challenge_types);
      }
    } catch (const Cancelled&) {
      thread_exit_.set_value();
    }
  });
}

void Manager::request_stop() {
  const std::lock_guard lock(mutex_);
  cancellation_.cancel();
  schedule_changed_.notify_one();
}

bool Manager::wait_until_stopped() {
  request_stop();
  if (!thread_.joinable()) return true;
  if (thread_exit_.get_future().wait_for(stop_timeout) != std::future_status::ready) return false;
  thread_.join();
  return true;
}

void Manager::replace_hosts(std::vector<HostState> states) {
  decltype(entries_) entries;
  const std::lock_guard lock(mutex_);
  for (HostState& state : states) {
    const std::string host = state.host;
    auto known = entries_.extract(host);
    Entry& entry = entries[host] = known ? std::move(known.mapped()) : Entry{std::move(state)};
    entry.next_check = {};
  }
  entries_.swap(entries);
  schedule_changed_.notify_one();
}

bool Manager::request_renewal(std::string_view host) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(normalize_server_name(host));
  if (found == entries_.end()) return false;
  found->second.is_renewal_requested = true;
  found->second.next_check = {};
  schedule_changed_.notify_one();
  return true;
}

std::shared_ptr<const Certificate> Manager::find_certificate(std::string_view host) const {
  const std::string name = normalize_server_name(host);
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second.state.certificate : nullptr;
}

// The client's text becomes part of a path only if it equals a configured host.
std::shared_ptr<const tls::CertifiedKey> Manager::find_challenge_certificate(
    std::string_view host) {
  const std::string name = normalize_server_name(host);
  if (const std::lock_guard lock(mutex_); !entries_.contains(name)) return nullptr;
  return challenge_reader_.read_certificate(storage_.get_tls_challenge_path(name));
}

std::vector<HostReport> Manager::list_reports() const {
  const std::lock_guard lock(mutex_);
  std::vector<HostReport> reports;
  reports.reserve(entries_.size());
  for (const auto& [host, entry] : entries_)
    reports.push_back(entry.state.create_report(os::get_calendar_time()));
  return reports;
}

void Manager::wait_for_due_host() {
  std::unique_lock lock(mutex_);
  for (;;) {
    cancellation_.throw_if_cancelled();
    Instant next_check = Clock::now() + 24h;
    for (const auto& [host, entry] : entries_) next_check = std::min(next_check, entry.next_check);
    if (next_check <= Clock::now()) return;
    schedule_changed_.wait_until(lock, next_check);
  }
}

// The hosts share one Renewer, and so one copy of the CA's directory and of the CA bundle.
void Manager::run_checks(const std::vector<ChallengeType>& challenge_types) {
  Renewer renewer({settings_, storage_, cancellation_, challenge_types,
                   [this](const HostState& state) { publish_state(state); }});
  for (const std::string& host : list_due_hosts()) {
    cancellation_.throw_if_cancelled();
    std::optional<HostState> state = begin_check(host);
    if (!state) continue;
    Duration delay = exception_retry_interval;
    try {
      delay = renewer.update_host(*state);
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception& error) {  // such as std::bad_alloc
      state->activity = HostState::Activity::idle;
      telemetry::log(telemetry::Level::error, "ACME: cannot update {}: {}", host, error.what());
    }
    finish_check(*state, delay);
  }
}

// Those without a certificate come first.
std::vector<std::string> Manager::list_due_hosts() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> hosts;
  for (const bool has_certificate : {false, true}) {
    for (const auto& [host, entry] : entries_) {
      if (entry.next_check <= Clock::now() &&
          has_certificate == (entry.state.certificate != nullptr))
        hosts.push_back(host);
    }
  }
  return hosts;
}

// Returns nullopt if a reload has removed the host.
std::optional<HostState> Manager::begin_check(const std::string& host) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(host);
  if (found == entries_.end()) return std::nullopt;
  Entry& entry = found->second;
  entry.next_check = Instant::max();
  entry.state.is_renewal_forced |= std::exchange(entry.is_renewal_requested, false);
  return entry.state;
}

// A reload or a renewal request during the check has reset `next_check`, and takes precedence.
void Manager::finish_check(const HostState& state, Duration delay) {
  publish_state(state);
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(state.host); found != entries_.end())
    found->second.next_check = std::min(found->second.next_check, Clock::now() + delay);
}

void Manager::publish_state(const HostState& state) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(state.host); found != entries_.end())
    found->second.state = state;
}

}  // namespace prws::acme
