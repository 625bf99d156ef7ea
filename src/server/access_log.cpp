#include "prws/server/access_log.hpp"

#include <fmt/chrono.h>
#include <fmt/compile.h>

#include <algorithm>

#include "prws/handlers/cached_request.hpp"

// Formatted without a JSON library, because a logged cache hit must not allocate.
namespace prws::server {
namespace {

using http::HeaderId;

class LineBuilder {
 public:
  void start(config::AccessFormat format) {
    text_.clear();
    format_ = format;
  }
  std::string_view get_text() const { return {text_.data(), text_.size()}; }

  LineBuilder& append(std::string_view text) {
    const std::size_t size = text_.size();
    text_.resize(size + text.size());
    text.copy(text_.data() + size, text.size());
    return *this;
  }

  LineBuilder& append_number(std::uint64_t value) {
    const fmt::format_int digits(value);
    return append({digits.data(), digits.size()});
  }

  // Bytes need not be UTF-8, so JSON gets each one above ASCII as the code point of that number.
  LineBuilder& append_escaped(std::string_view text) {
    if (text.empty() && format_ == config::AccessFormat::combined) return append("-");
    std::uint8_t escape_flags = 0;
    for (const char c : text)
      escape_flags |= needs_escape(c);  // no early exit, so that it vectorises
    if (escape_flags == 0) return append(text);
    for (const char c : text) {
      if (needs_escape(c) == 0) {
        text_.push_back(c);
      } else {
        append(format_ == config::AccessFormat::json ? "\\u00" : "\\x");
        fmt::format_to(fmt::appender(text_), FMT_COMPILE("{:02X}"), static_cast<unsigned char>(c));
      }
    }
    return *this;
  }

  LineBuilder& append_time(std::time_t time) {
    if (time != timestamp_time_ || format_ != timestamp_format_) {
      const std::tm parts = fmt::gmtime(time);
      timestamp_.clear();
      if (format_ == config::AccessFormat::json) {
        fmt::format_to(fmt::appender(timestamp_), "{:%Y-%m-%dT%H:%M:%S}Z", parts);
      } else {
        fmt::format_to(fmt::appender(timestamp_), "{:%d/%b/%Y:%H:%M:%S} +0000", parts);
      }
      timestamp_time_ = time;
      timestamp_format_ = format_;
    }
    return append({timestamp_.data(), timestamp_.size()});
  }

 private:
  static std::uint8_t needs_escape(char c) {
    const auto above_space = static_cast<std::uint8_t>(c - ' ');
    return static_cast<std::uint8_t>(static_cast<int>(above_space > '~' - ' ') |
                                     static_cast<int>(c == '"') | static_cast<int>(c == '\\'));
  }

  fmt::basic_memory_buffer<char, 2048> text_;
  config::AccessFormat format_{};
  fmt::basic_memory_buffer<char, 32> timestamp_;
  std::time_t timestamp_time_ = -1;
  config::AccessFormat timestamp_format_{};
};

std::string_view get_cache_result(const http::Stream& stream) {
  return stream.uses_response_cache ? handlers::CachedRequest::get(stream).get_result_name() : "";
}

std::optional<telemetry::UpstreamSummary> get_upstream_summary(const http::Stream& stream,
                                                               Instant now) {
  if (stream.exchange != nullptr) return stream.exchange->get_summary(now);
  if (stream.uses_response_cache) return handlers::CachedRequest::get(stream).get_fill_summary();
  return std::nullopt;
}

void write_combined_upstream(LineBuilder& line, const telemetry::UpstreamSummary& upstream) {
  std::array<char, 32> seconds;
  line.append(" upstream=").append_escaped(upstream.address).append(" upstream_status=");
  upstream.status != 0 ? line.append_number(upstream.status) : line.append("-");
  const auto milliseconds = upstream.duration / 1ms;
  line.append(" upstream_time=")
      .append({seconds.data(), fmt::format_to(seconds.data(), FMT_COMPILE("{}.{:03}"),
                                              milliseconds / 1000, milliseconds % 1000)});
  if (!upstream.error.empty()) line.append(" upstream_error=").append(upstream.error);
}

void write_json_upstream(LineBuilder& line, const telemetry::UpstreamSummary& upstream) {
  line.append(R"(,"upstream_address":")").append_escaped(upstream.address);
  line.append(R"(","upstream_status":)").append_number(upstream.status);
  line.append(R"(,"upstream_microseconds":)").append_number(upstream.duration / 1us);
  line.append(R"(,"upstream_error":")").append(upstream.error).append("\"");
}

void write_combined(LineBuilder& line, const http::Stream& stream, std::string_view client,
                    Instant now) {
  const http::RequestHead& request = stream.request;
  line.append(client)
      .append(" - ")
      .append_escaped(stream.user)
      .append(" [")
      .append_time(stream.response_date)
      .append("] \"");
  line.append_escaped(request.method_name);
  if (!request.target.empty()) {
    line.append(" ")
        .append_escaped(request.target)
        .append(" ")
        .append(http::get_version_name(request.version));
  }
  line.append("\" ")
      .append_number(http::to_code(stream.response.status))
      .append(" ")
      .append_number(stream.response_body.get_consumed_size());
  line.append(" \"").append_escaped(request[HeaderId::referer]);
  line.append("\" \"").append_escaped(request[HeaderId::user_agent]).append("\"");
  if (const auto upstream = get_upstream_summary(stream, now))
    write_combined_upstream(line, *upstream);
  if (const std::string_view result = get_cache_result(stream); !result.empty())
    line.append(" cache=").append(result);
  line.append("\n");
}

void write_json(LineBuilder& line, const http::Stream& stream, std::string_view client,
                Instant now) {
  const http::RequestHead& request = stream.request;
  line.append(R"({"time":")").append_time(stream.response_date);
  line.append(R"(","client":")").append(client);
  line.append(R"(","user":")").append_escaped(stream.user);
  line.append(R"(","host":")").append_escaped(request[HeaderId::host]);
  line.append(R"(","method":")").append_escaped(request.method_name);
  line.append(R"(","target":")").append_escaped(request.target);
  line.append(R"(","protocol":")").append(http::get_version_name(request.version));
  line.append(R"(","status":)").append_number(http::to_code(stream.response.status));
  line.append(R"(,"bytes":)").append_number(stream.response_body.get_consumed_size());
  line.append(R"(,"microseconds":)")
      .append_number(std::max(now - stream.start_time, Duration()) / 1us);
  line.append(R"(,"referer":")").append_escaped(request[HeaderId::referer]);
  line.append(R"(","user_agent":")").append_escaped(request[HeaderId::user_agent]).append("\"");
  if (const auto upstream = get_upstream_summary(stream, now)) write_json_upstream(line, *upstream);
  if (const std::string_view result = get_cache_result(stream); !result.empty())
    line.append(R"(,"cache":")").append(result).append("\"");
  line.append("}\n");
}

}  // namespace

std::string_view format_access_line(const http::Stream& stream, Instant now,
                                    config::AccessFormat format) {
  thread_local LineBuilder line;
  line.start(format);
  net::IpAddress::Text buffer;
  const std::string_view client = stream.client.format_to(buffer);
  format == config::AccessFormat::json ? write_json(line, stream, client, now)
                                       : write_combined(line, stream, client, now);
  return line.get_text();
}

}  // namespace prws::server
