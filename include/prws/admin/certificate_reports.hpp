#pragma once

#include <string_view>
#include <vector>

#include "prws/admin/control.hpp"
#include "prws/admin/metrics.hpp"
#include "prws/admin/result_format.hpp"

// The admin command and the metrics for certificates, whether from files or from ACME.
namespace prws::admin {

// `arguments` is empty, or "renew" and a host.
Json run_certs(Control& control, std::string_view arguments);

std::vector<Metric> collect_certificate_metrics(const StatsSnapshot& snapshot);

}  // namespace prws::admin
