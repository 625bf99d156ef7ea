#pragma once

#include <memory>
#include <optional>
#include <string>

#include "prws/acme/attempt_record.hpp"
#include "prws/acme/certificate.hpp"
#include "prws/acme/report.hpp"
#include "prws/acme/storage.hpp"

namespace prws::acme {

// What this process knows about one host's certificate. Each host has its own, so that one whose
// DNS is wrong does not affect the other hosts of its site.
struct HostState {
  enum class Activity : std::uint8_t { idle, waiting_for_lock, issuing };

  // Adopts the stored record, and the stored certificate unless it is invalid or older than the
  // current one. Returns true if the current one must be stored. Throws Error.
  bool load_files(const Storage& storage);

  // Also resets what applied to the previous certificate.
  void set_certificate(std::shared_ptr<const Certificate> new_certificate, bool is_from_other_ca);

  bool has_current_ca_certificate() const { return certificate && !is_from_previous_ca; }

  // Both return a time in the past if it is due.
  std::time_t get_renewal_time() const;
  std::time_t get_next_attempt_time() const;

  HostReport create_report(std::time_t now) const;

  std::string host;
  std::shared_ptr<const Certificate> certificate = {};
  std::string replaced_serial_number = {};  // its validity may begin in the same second
  bool is_from_previous_ca = false;         // acme.directory has changed, so it must be replaced
  std::optional<TimeRange> renewal_window = {};
  Instant next_window_fetch = {};
  AttemptRecord record = {};
  bool is_renewal_forced = false;
  Activity activity = Activity::idle;
  std::string storage_error = {};  // of the last check
};

}  // namespace prws::acme
