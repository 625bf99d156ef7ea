#include "prws/admin/request_handlers.hpp"

#include <fmt/format.h>

#include "prws/admin/commands.hpp"
#include "prws/admin/metrics.hpp"
#include "prws/codec/http1_parser.hpp"
#include "prws/http/date.hpp"
#include "prws/http/target.hpp"
#include "prws/util/text.hpp"

namespace prws::admin {
namespace {

using http::Status;

constexpr std::size_t max_line_size = 16 << 10;

std::pair<Status, std::string> get_page(std::string_view path, const Control& control) {
  if (path == "/metrics")
    return {Status::ok, format_prometheus_text(collect_metrics(read_metric_sources(control)))};
  if (path == "/live") return {Status::ok, "live\n"};
  if (path != "/ready") return {Status::not_found, "try /metrics, /live or /ready\n"};
  return control.get_stats().ready ? std::pair(Status::ok, "ready\n")
                                   : std::pair(Status::unavailable, "draining\n");
}

}  // namespace

AdminServer::RequestHandler create_command_handler(Control& control) {
  return [&control](std::string& input, bool input_ended) -> std::optional<AdminServer::Response> {
    const std::size_t end = std::min(input.find('\n'), input.size());
    if (end > max_line_size) {
      return AdminServer::Response{
          CommandResult{false, "the command line exceeds 16 KiB\n"}.serialize(), true};
    }
    if (input.empty() || (end == input.size() && !input_ended)) return std::nullopt;
    std::string line = input.substr(0, end);
    input.erase(0, end + 1);
    if (line.ends_with('\r')) line.pop_back();
    return AdminServer::Response{
        util::trim_whitespace(line).empty() ? "" : run_command(control, line).serialize()};
  };
}

AdminServer::RequestHandler create_metrics_handler(const Control& control) {
  return
      [&control](std::string& input, bool /*input_ended*/) -> std::optional<AdminServer::Response> {
        std::pmr::monotonic_buffer_resource scratch;
        http::RequestHead request;
        const codec::ParsedHead head = codec::parse_head(input, request, scratch);
        if (!head.complete) return std::nullopt;

        std::pair<Status, std::string> page{Status::bad_request, ""};
        if (const auto target =
                head.status == Status::ok ? http::parse_target(request, scratch) : std::nullopt) {
          const bool is_read_method =
              request.method == http::Method::get || request.method == http::Method::head;
          page = is_read_method ? get_page(target->path, control)
                                : std::pair(Status::method_not_allowed, std::string());
        }
        return AdminServer::Response{
            fmt::format(
                "{}Date: {}\r\nAllow: GET, HEAD\r\nContent-Type: text/plain; version=0.0.4; "
                "charset=utf-8\r\n"
                "Content-Length: {}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n{}",
                http::get_status_line(page.first), http::DateText(os::get_calendar_time()).view(),
                page.second.size(), request.method == http::Method::head ? "" : page.second),
            true};
      };
}

}  // namespace prws::admin
