// The rows of the option table for fixed responses, maintenance, rewrites, and the limits and logs
// of a site or a path. options.cpp describes how to add one.

#include "prws/config/declare.hpp"
#include "prws/config/http_types.hpp"
#include "prws/util/hash.hpp"
#include "prws/util/number.hpp"

namespace prws::config {
namespace {

using routing::MaintenanceOptions;
using routing::PathOptions;
using routing::RequestOptions;

template <class Group, class Field, class Value>
Option declare_member(std::string key, Group PathOptions::*group, Field Group::*field,
                      const Type<Value>& type, std::string default_value, std::string help) {
  return declare_nested<PathOptions>(
      std::move(key), [group, field](PathOptions& path) -> auto& { return path.*group.*field; },
      type, std::move(default_value), std::move(help));
}

std::optional<routing::FixedResponse> parse_fixed_response(std::string_view text) {
  const auto code = util::parse_number<std::uint16_t>(util::take_until(text, ' '));
  if (!code || *code < 200 || *code > 599) return std::nullopt;
  const auto status = static_cast<http::Status>(*code);
  if (*code / 100 == 3) throw Error("a redirect needs a target: use `redirects` or `rewrites`");
  if (*code == 444)
    throw Error("prws does not close a connection without a response; use 403 or 421");
  if (status == http::Status::partial_content) throw Error("status 206 needs a range");
  if (!text.empty() &&
      (status == http::Status::no_content || status == http::Status::reset_content))
    throw Error(fmt::format("status {} has no body", *code));
  return routing::FixedResponse{status, std::string(text)};
}

Type<std::optional<routing::FixedResponse>> create_fixed_response_type() {
  using Result = std::optional<std::optional<routing::FixedResponse>>;
  return {R"(false, a status like 410, or a status and a body like "200 ok")",
          [](const std::string& text, const Assignment&) -> Result {
            if (parse_boolean(text) == false) return Result(std::in_place);
            auto response = parse_fixed_response(text);
            return response ? Result(std::move(response)) : std::nullopt;
          }};
}

Type<routing::ClientLimit> create_client_limit_type(std::int64_t max_value) {
  const Type<std::int64_t> number = types::integer(0, max_value);
  return {number.description, [number](const std::string& text, const Assignment& assignment) {
            const auto value = number.try_parse(text, assignment);
            const routing::ClientLimit limit{static_cast<unsigned>(value.value_or(0)),
                                             util::hash_text(format_key(assignment.key))};
            return value ? std::optional(limit) : std::nullopt;
          }};
}

Type<routing::ClientLimit> create_rate_type() {
  const Type<routing::ClientLimit> count = create_client_limit_type(10000);
  return {
      count.description + R"( for a second, or one followed by "/s", "/m" or "/h", like "10/m")",
      [count](const std::string& text, const Assignment& assignment) {
        const std::size_t slash = std::min(text.find('/'), text.size());
        const std::string unit = util::to_lowercase(text.substr(slash));
        auto rate = count.try_parse(text.substr(0, slash), assignment);
        if (!unit.empty() && unit != "/s" && unit != "/m" && unit != "/h") rate.reset();
        if (rate) rate->period = unit == "/h" ? 1h : unit == "/m" ? 1min : 1s;
        return rate;
      }};
}

// A slower client would count as stalled.
Type<std::int64_t> create_bandwidth_type() {
  const Type<std::int64_t> size = types::byte_size("1KiB", "1TiB");
  return {"0, or " + size.description,
          [size](const std::string& text, const Assignment& assignment) {
            return text == "0" ? std::optional<std::int64_t>(0) : size.try_parse(text, assignment);
          }};
}

constexpr std::string_view rewrite_target_description =
    R"(a path; a URL, or 301, 302, 303, 307 or 308 and a URL or a path; or "off")";

// The location is empty for "off", and the status is `ok` for an internal rewrite.
routing::Redirect parse_rewrite_target(const Assignment& assignment) {
  if (assignment.values.size() == 1 && parse_boolean(assignment.values[0]) == false)
    return {http::Status::ok, ""};
  Type<routing::Redirect> type = types::redirect_target();
  type.description = rewrite_target_description;
  routing::Redirect target = type.parse_single(assignment);
  const std::string& text = assignment.values[0];
  if (text.find(' ', text.find('/')) != text.npos)
    throw Error(
        R"(the target takes no flags: put a redirect's status first, like "301 /b", and write a space as %20)");
  if (text.starts_with('/') && !text.starts_with("//")) target.status = http::Status::ok;
  return target;
}

Option declare_rewrites() {
  const auto make_setter = [](const Assignment& assignment, const std::string& source) {
    const routing::Redirect target = parse_rewrite_target(assignment);
    return AnySetter(Setter<routing::VirtualHostConfig>(
        [rule = routing::compile_rewrite_rule(source, target.status, target.location)](
            routing::VirtualHostConfig& site) { site.rewrite_rules.push_back(rule); }));
  };
  return {.key = "rewrites",
          .member = "REGEX",
          .default_value = "",
          .help =
              "For the first regular expression that matches the path: a path to serve in its "
              "place, or a redirect. $1 to $9 are the captures.",
          .type = std::string(rewrite_target_description),
          .scope = Scope::site,
          .make_setter = make_setter};
}

std::vector<Option> declare_maintenance_options() {
  using namespace types;
  constexpr auto group = &PathOptions::maintenance;
  return {
      declare_member("maintenance.enabled", group, &MaintenanceOptions::is_enabled, boolean(),
                     "false", "Respond with 503. `prws ctl maintenance on` sets it."),
      declare_member("maintenance.allow", group, &MaintenanceOptions::allow, network(), "[]",
                     "Clients that are served normally during maintenance."),
      declare_member("maintenance.retry_after", group, &MaintenanceOptions::retry_after,
                     duration("1s", "168h"), "5m", "The Retry-After of that 503."),
      declare_member("maintenance.page", group, &MaintenanceOptions::page, url_path(), "",
                     "The page of that 503, in place of `error_pages.503`."),
  };
}

std::vector<Option> declare_table_limit_options() {
  using namespace types;
  constexpr auto group = &PathOptions::request;
  return {
      declare_member(
          "clients.max_rate", group, &RequestOptions::max_rate, create_rate_type(), "",
          "In place of the server option. Each table that sets it counts requests separately."),
      declare_member("clients.burst", group, &RequestOptions::burst, auto_or(integer(1, 100000)),
                     "", "In place of the server option."),
      declare_member("clients.max_requests", group, &RequestOptions::max_requests,
                     create_client_limit_type(1 << 20), "0",
                     "Maximum requests in progress from one IPv4 address or IPv6 /64. Further ones "
                     "get a 429. Each table that sets it counts separately. 0 is no limit."),
      declare_member("max_bandwidth", group, &RequestOptions::max_bandwidth,
                     create_bandwidth_type(), "0",
                     "Maximum bytes per second for each response body. 0 is no limit."),
      declare_member("max_bandwidth_after", group, &RequestOptions::max_bandwidth_after,
                     byte_size("0B", "1TiB"), "0B",
                     "The bytes of a body that `max_bandwidth` does not delay."),
      declare_member("log.access", group, &RequestOptions::access_log,
                     file_path({"off", "stdout", "stderr"}), "", "In place of the server option."),
      declare_member("log.format", group, &RequestOptions::access_format,
                     enumeration<AccessFormat>({"combined", "json"}), "",
                     "In place of the server option."),
  };
}

}  // namespace

std::vector<Option> declare_request_options() {
  std::vector<Option> rows{
      declare_rewrites(),
      declare(
          "respond", &PathOptions::fixed_response, create_fixed_response_type(), "false",
          "A fixed response, for any method. An error status with no body gets its error page.")};
  std::ranges::move(declare_maintenance_options(), std::back_inserter(rows));
  std::ranges::move(declare_table_limit_options(), std::back_inserter(rows));
  return rows;
}

}  // namespace prws::config
