#include "prws/files/resource.hpp"

#include <fmt/compile.h>

#include "prws/http/date.hpp"

namespace prws::files {
namespace {

// Reproducible builds pin mtimes to 1970 or, for the zip format, to the start of 1980.
constexpr std::time_t latest_pinned_time = 315'705'600;

std::string format_entity_tag(const Body& body, bool with_ctime) {
  // A large file has the same ETag with and without a snapshot.
  if (body.size <= max_hashed_file_size || !body.version.is_regular()) return body.hash;
  const auto to_nanoseconds = [](os::FileInfo::Time time) {
    return static_cast<std::uint64_t>(time.time_since_epoch().count());
  };
  std::string tag = fmt::format("{:x}-{:x}", body.size, to_nanoseconds(body.version.modified));
  if (with_ctime) tag += fmt::format("-{:x}", to_nanoseconds(body.version.changed));
  return tag;
}

}  // namespace

Representation::Representation(std::shared_ptr<const Body> content, http::Coding coding,
                               Metadata content_metadata)
    : body(std::move(content)), metadata(std::move(content_metadata)) {
  const http::CodingNames& names = http::codings[http::to_index(coding)];
  fmt::memory_buffer lines;
  const auto add_header = [&](std::string_view name, std::string_view value) {
    if (value.empty()) return;
    fmt::format_to(fmt::appender(lines), FMT_COMPILE("{}: {}\r\n"), name, value);
  };

  if (metadata.modified && *metadata.modified > latest_pinned_time) {
    validators.modified = *metadata.modified;
    validators.last_modified = http::DateText(validators.modified).view();
  }
  if (metadata.upstream_etag) {
    const std::string_view etag = *metadata.upstream_etag;
    validators.etag = etag.substr(etag.starts_with("W/") ? 2 : 0);
    validators.is_weak =
        etag.starts_with("W/") || (coding != http::Coding::identity && !etag.empty());
    add_header("ETag", fmt::format("{}{}", validators.is_weak ? "W/" : "", validators.etag));
  } else {
    validators.etag = fmt::format(FMT_COMPILE("\"{}{}\""),
                                  format_entity_tag(*body, metadata.etag_ctime), names.suffix);
    add_header("ETag", validators.etag);
    add_header("Last-Modified", validators.last_modified);
    add_header("Accept-Ranges", "bytes");
  }
  vary_offset_ = lines.size();
  add_header("Vary", metadata.vary);
  type_offset_ = lines.size();
  add_header("Content-Type", metadata.content_type);
  add_header("Content-Encoding",
             coding != http::Coding::identity ? names.token : metadata.stored_encoding);
  headers_ = fmt::to_string(lines);
}

Resource make_transient_error(http::Status status, std::string reason) {
  Resource resource;
  resource.status = status;
  resource.is_transient = true;
  resource.reason = std::move(reason);
  return resource;
}

}  // namespace prws::files
