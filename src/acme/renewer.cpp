#include "prws/acme/renewer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "prws/acme/order.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::acme {
namespace {

using telemetry::Level;

// It bounds the delay before another node's certificate, or a change of the clock, is noticed.
constexpr Duration max_check_interval = 1min;
constexpr Duration lock_retry_interval = 1s;
constexpr Duration min_window_fetch_interval = 1min;
constexpr Duration default_window_fetch_interval = 6h;
constexpr Duration failed_window_fetch_interval = 1h;

bool is_attempt_due(const HostState& state) {
  return state.get_next_attempt_time() <= os::get_calendar_time();
}

Duration get_delay_until(std::time_t time) {
  constexpr std::time_t max_seconds = max_retry_delay_seconds;
  return std::clamp<std::time_t>(time - os::get_calendar_time(), 0, max_seconds) * 1s;
}

Error convert_to_error(const std::runtime_error& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return error != nullptr ? *error : Error(ErrorReason::internal, exception.what());
}

// A CA that makes every new certificate due at once must not cause a loop of orders.
void delay_repeated_renewal(HostState& state, unsigned attempt_count) {
  const std::time_t now = os::get_calendar_time();
  const std::time_t remaining_seconds = state.certificate->validity.end - now;
  state.record.attempt_count = attempt_count;
  state.record.next_attempt =
      now + std::min(compute_backoff_seconds(attempt_count), remaining_seconds / 3 + 1);
  telemetry::log(Level::warning,
                 "ACME: the new certificate for {} is already due for renewal; next attempt at {}",
                 state.host, format_timestamp(state.record.next_attempt));
}

}  // namespace

Duration Renewer::update_host(HostState& state) {
  try {
    const bool needs_lock = !run_due_steps(state);
    state.storage_error.clear();
    state.activity = needs_lock ? HostState::Activity::waiting_for_lock : HostState::Activity::idle;
    if (needs_lock) return lock_retry_interval;
    return std::min(get_delay_until(state.get_next_attempt_time()), max_check_interval);
  } catch (const std::runtime_error& error) {
    state.activity = HostState::Activity::idle;
    if (std::exchange(state.storage_error, error.what()) != error.what())
      telemetry::log(Level::error, "ACME: cannot update {}: {}", state.host, error.what());
    return max_check_interval;
  }
}

// Returns false if another process holds the lock. Throws only for the storage: errors of the CA
// are recorded in `state`.
bool Renewer::run_due_steps(HostState& state) {
  const auto load_files = [&] {
    const bool must_store = state.load_files(options_.storage);
    options_.publish_state(state);
    fetch_renewal_window(state);
    return must_store;
  };
  if (!load_files() && !is_attempt_due(state)) return true;

  const std::optional<StorageWriter> writer = StorageWriter::try_lock(options_.storage);
  if (!writer) return false;
  // The previous holder of the lock may have changed the files.
  if (load_files())
    writer->write_file(state.certificate->file.path, state.certificate->file.content);
  if (is_attempt_due(state)) attempt_issuance(state, *writer);
  return true;
}

// After an error, the previous window stays in effect.
void Renewer::fetch_renewal_window(HostState& state) {
  if (!state.has_current_ca_certificate() || state.certificate->renewal_id.empty() ||
      state.certificate->has_expired(os::get_calendar_time()) ||
      Clock::now() < state.next_window_fetch) {
    return;
  }
  Duration interval = default_window_fetch_interval;
  try {
    if (get_client().supports_renewal_info()) {
      const Response response = get_client().fetch_renewal_info(state.certificate->renewal_id);
      const auto window = parse_renewal_window(response.body);
      if (!window) throw Error(ErrorReason::protocol, "the response has no valid suggestedWindow");
      state.renewal_window = window;
      if (response.retry_time != 0)
        interval = std::max(get_delay_until(response.retry_time), min_window_fetch_interval);
    }
  } catch (const std::runtime_error& error) {
    interval =
        std::max(get_delay_until(convert_to_error(error).retry_time), failed_window_fetch_interval);
    static telemetry::LogRateLimiter log_limiter;
    telemetry::log_rate_limited(log_limiter, "ACME: cannot fetch the renewal window for {}: {}",
                                state.host, error.what());
  }
  state.next_window_fetch = Clock::now() + interval;
}

void Renewer::attempt_issuance(HostState& state, const StorageWriter& writer) {
  if (state.is_renewal_forced) state.record.attempt_count = 0;
  // The attempt is recorded first, so that a crash loop backs off too, and so that nothing is
  // ordered while the storage is not writable.
  AttemptRecord unfinished_record = state.record;
  unfinished_record.next_attempt =
      os::get_calendar_time() + compute_backoff_seconds(unfinished_record.attempt_count++);
  write_record(state.host, unfinished_record, writer);
  state.is_renewal_forced = false;
  state.storage_error.clear();
  state.activity = HostState::Activity::issuing;
  options_.publish_state(state);

  std::shared_ptr<const Certificate> certificate;
  try {
    certificate = order_certificate(state, writer);
  } catch (const Cancelled&) {
    write_record(state.host, state.record, writer);
    throw;
  } catch (const std::runtime_error& error) {
    client_.reset();  // its directory or account may be outdated
    state.record = add_failure(state.record, convert_to_error(error), os::get_calendar_time());
    telemetry::log(Level::warning, "ACME: no certificate was issued for {}: {}; next attempt at {}",
                   state.host, state.record.last_error,
                   format_timestamp(state.record.next_attempt));
  }
  if (certificate) {
    // If the write fails, the certificate is served from memory, and the next check writes it.
    state.set_certificate(certificate, false);
    writer.write_file(certificate->file.path, certificate->file.content);
    options_.publish_state(state);
    telemetry::log(Level::info, "ACME: obtained a certificate for {}, which expires at {}",
                   state.host, format_timestamp(certificate->validity.end));
    fetch_renewal_window(state);
    if (is_attempt_due(state)) delay_repeated_renewal(state, unfinished_record.attempt_count);
  }
  write_record(state.host, state.record, writer);
}

std::shared_ptr<const Certificate> Renewer::order_certificate(const HostState& state,
                                                              const StorageWriter& writer) {
  get_client().register_account(load_or_create_account_key(writer));
  tls::PemFile file{options_.storage.get_certificate_path(state.host), run_orders(state, writer)};
  try {
    auto certificate = std::make_shared<const Certificate>(std::move(file), state.host);
    certificate->key->require_unexpired();
    return certificate;
  } catch (const std::runtime_error& error) {
    throw Error(ErrorReason::protocol,
                fmt::format("the CA sent an unusable certificate for {}", error.what()));
  }
}

// The first attempt tries every challenge type. Later ones try one each, in turn, because CAs limit
// the rate of failed validations.
std::string Renewer::run_orders(const HostState& state, const StorageWriter& writer) {
  std::vector<ChallengeType> types = options_.challenge_types;
  if (const unsigned count = state.record.attempt_count)
    types = {types[(count - 1) % types.size()]};
  const std::string renewal_id =
      state.has_current_ca_certificate() ? state.certificate->renewal_id : "";
  std::string messages;
  for (const ChallengeType type : types) {
    try {
      return run_order({state.host, type, renewal_id},
                       {get_client(), options_.storage, writer, options_.cancellation});
    } catch (const Error& error) {
      messages += fmt::format("{}{}", messages.empty() ? "" : "; ", error.what());
      if (error.reason != ErrorReason::validation)
        throw Error(error.reason, messages, error.retry_time);
    }
  }
  throw Error(ErrorReason::validation, messages);
}

PrivateKey Renewer::load_or_create_account_key(const StorageWriter& writer) const {
  const std::string path = options_.storage.get_account_key_path();
  if (const std::optional<std::string> pem = read_state_file(path)) {
    if (auto key = PrivateKey::parse_pem(*pem)) return *std::move(key);
    telemetry::log(Level::warning, "ACME: {} is not a P-256 key in PEM; creating a new account",
                   path);
  }
  PrivateKey key = PrivateKey::generate();
  writer.write_file(path, key.format_pem());
  return key;
}

void Renewer::write_record(const std::string& host, const AttemptRecord& record,
                           const StorageWriter& writer) const {
  writer.write_file(options_.storage.get_record_path(host), format_attempt_record(record));
}

Client& Renewer::get_client() {
  if (!client_) client_.emplace(options_.settings, options_.cancellation);
  return *client_;
}

}  // namespace prws::acme
