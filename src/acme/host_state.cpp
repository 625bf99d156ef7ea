#include "prws/acme/host_state.hpp"

#include <algorithm>

#include "prws/telemetry/error_log.hpp"

namespace prws::acme {
namespace {

void log_invalid_file(std::string_view description) {
  static telemetry::LogRateLimiter log_limiter;
  telemetry::log_rate_limited(log_limiter, "ACME: ignoring an invalid file: {}", description);
}

// Returns null if the file is missing or invalid, and the state's certificate if it is unchanged.
std::shared_ptr<const Certificate> load_certificate(const std::string& path,
                                                    const HostState& state) {
  std::optional<std::string> pem = read_state_file(path);
  if (!pem) return nullptr;
  if (state.has_current_ca_certificate() && state.certificate->file.content == *pem)
    return state.certificate;
  try {
    return std::make_shared<const Certificate>(tls::PemFile{path, *std::move(pem)}, state.host);
  } catch (const std::runtime_error& error) {
    log_invalid_file(error.what());
    return nullptr;
  }
}

// Of several, returns the one that was issued last.
std::shared_ptr<const Certificate> load_previous_ca_certificate(const Storage& storage,
                                                                const HostState& state) {
  std::shared_ptr<const Certificate> newest;
  for (const std::string& path : storage.list_certificate_paths(state.host)) {
    if (path == storage.get_certificate_path(state.host)) continue;
    auto candidate = load_certificate(path, state);
    if (candidate && !candidate->has_expired(os::get_calendar_time()) &&
        (!newest || candidate->validity.start > newest->validity.start)) {
      newest = std::move(candidate);
    }
  }
  return newest;
}

std::optional<AttemptRecord> load_record(const std::string& path) {
  const std::optional<std::string> text = read_state_file(path);
  if (!text) return std::nullopt;
  auto record = parse_attempt_record(*text, os::get_calendar_time());
  if (!record) log_invalid_file(path);
  return record;
}

}  // namespace

bool HostState::load_files(const Storage& storage) {
  const auto stored = load_certificate(storage.get_certificate_path(host), *this);
  if (stored && stored != certificate && stored->serial_number != replaced_serial_number &&
      (!has_current_ca_certificate() || stored->validity.start >= certificate->validity.start)) {
    set_certificate(stored, false);
  }
  if (!certificate) {
    if (auto previous = load_previous_ca_certificate(storage, *this))
      set_certificate(std::move(previous), true);
  }
  const auto stored_record = load_record(storage.get_record_path(host));
  if (stored_record && stored_record->serial_number == record.serial_number)
    record = *stored_record;
  return has_current_ca_certificate() && stored != certificate;
}

void HostState::set_certificate(std::shared_ptr<const Certificate> new_certificate,
                                bool is_from_other_ca) {
  if (has_current_ca_certificate()) replaced_serial_number = certificate->serial_number;
  certificate = std::move(new_certificate);
  is_from_previous_ca = is_from_other_ca;
  renewal_window.reset();
  next_window_fetch = {};
  record = {is_from_other_ca ? "" : certificate->serial_number};
}

std::time_t HostState::get_renewal_time() const {
  if (!has_current_ca_certificate()) return 0;
  return select_renewal_time(certificate->validity, renewal_window, certificate->serial_number);
}

// A failure is retried even before the renewal time, which happens after a forced renewal.
std::time_t HostState::get_next_attempt_time() const {
  if (is_renewal_forced) return 0;
  if (!record.last_error.empty()) return record.next_attempt;
  return std::max(record.next_attempt, get_renewal_time());
}

HostReport HostState::create_report(std::time_t now) const {
  HostReport report{host, "pending", std::nullopt, std::max(get_next_attempt_time(), now)};
  if (certificate) report.certificate = certificate->key->get_info();
  if (certificate && !certificate->has_expired(now)) report.state = "valid";
  if (!record.last_error.empty()) {
    report.failure_count = record.attempt_count;
    report.last_error = record.last_error;
    report.error_reason = get_name(record.error_reason);
  }
  if (!storage_error.empty()) {
    report.last_error = storage_error;
    report.error_reason = get_name(ErrorReason::storage);
  }
  if (!report.last_error.empty()) report.state = "failed";
  if (activity == Activity::waiting_for_lock) report.state = "waiting";
  if (activity == Activity::issuing) report.state = "issuing";
  return report;
}

}  // namespace prws::acme
