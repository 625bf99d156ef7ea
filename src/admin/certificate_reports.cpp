#include "prws/admin/certificate_reports.hpp"

#include <fmt/format.h>

#include "prws/acme/encoding.hpp"
#include "prws/util/text.hpp"

namespace prws::admin {
namespace {

// `certificate` is null for a host that has none yet.
Json create_certificate_row(const tls::CertificateInfo* certificate, const std::string& names,
                            std::string_view state, Json next_attempt, const std::string& problem) {
  Json row{{"file", nullptr},      {"names", telemetry::escape_control_characters(names)},
           {"state", state},       {"expires", nullptr},
           {"days_left", nullptr}, {"next_attempt", std::move(next_attempt)},
           {"problem", problem}};
  if (certificate == nullptr) return row;
  row["file"] = certificate->file;
  row["expires"] = acme::format_timestamp(certificate->expires);
  row["days_left"] = std::chrono::floor<std::chrono::days>(
                         std::chrono::seconds(certificate->expires - os::get_calendar_time()))
                         .count();
  return row;
}

Json list_certificate_rows(const StatsSnapshot& snapshot) {
  Json rows = Json::array();
  for (const tls::CertificateInfo& certificate : snapshot.certificates) {
    rows.push_back(create_certificate_row(&certificate, certificate.names, "manual", nullptr,
                                          certificate.problem));
  }
  for (const acme::HostReport& report : snapshot.acme_hosts) {
    rows.push_back(create_certificate_row(
        report.certificate ? &*report.certificate : nullptr, report.host, report.state,
        acme::format_timestamp(report.next_attempt), report.last_error));
  }
  return rows;
}

}  // namespace

Json run_certs(Control& control, std::string_view arguments) {
  if (arguments.empty()) return list_certificate_rows(control.get_stats());
  const std::string_view action = util::take_until(arguments, ' ');
  const std::string_view host = util::trim_whitespace(arguments);
  if (action != "renew" || host.empty()) throw std::runtime_error("usage: certs [renew HOST]");
  control.renew_certificate(host);
  return fmt::format("ordering a certificate for {}; `certs` shows the result", host);
}

std::vector<Metric> collect_certificate_metrics(const StatsSnapshot& snapshot) {
  Metric expiry{"certificate_expiry_timestamp_seconds",
                "gauge",
                {"file"},
                "Expiry time of each certificate in use"};
  Metric state{
      "acme_state", "gauge", {"host", "state"}, "1, with the state of the host's ACME certificate"};
  Metric next_attempt{"acme_next_attempt_timestamp_seconds",
                      "gauge",
                      {"host"},
                      "Time of the next order for the host"};
  Metric failures{"acme_consecutive_failures",
                  "gauge",
                  {"host"},
                  "Failed attempts since the host's certificate was issued"};
  Metric last_error{"acme_last_error",
                    "gauge",
                    {"host", "reason"},
                    "1 while the host has an error, with its class"};

  const auto add_expiry = [&](const tls::CertificateInfo& certificate) {
    expiry.add_point({certificate.file}, certificate.expires);
  };
  std::ranges::for_each(snapshot.certificates, add_expiry);
  for (const acme::HostReport& report : snapshot.acme_hosts) {
    if (report.certificate) add_expiry(*report.certificate);
    state.add_point({report.host, std::string(report.state)}, 1);
    next_attempt.add_point({report.host}, report.next_attempt);
    failures.add_point({report.host}, report.failure_count);
    if (report.error_reason.empty()) continue;
    last_error.add_point({report.host, std::string(report.error_reason)}, 1);
  }
  return {expiry, state, next_attempt, failures, last_error};
}

}  // namespace prws::admin
