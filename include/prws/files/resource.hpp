#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "prws/files/body.hpp"
#include "prws/files/file_watcher.hpp"
#include "prws/http/codings.hpp"
#include "prws/http/conditions.hpp"
#include "prws/os/prefetch.hpp"
#include "prws/routing/policy.hpp"

namespace prws::files {

// A body in one content coding, with its preformatted header lines other than Content-Length.
class Representation {
 public:
  struct Metadata {
    std::string content_type;
    std::string vary;
    std::optional<std::time_t> modified;
    bool etag_ctime = true;
    std::string stored_encoding = {};  // the Content-Encoding of a file that is stored encoded
    // Set for an upstream's response, whose other headers are stored separately. It may be empty.
    std::optional<std::string> upstream_etag = {};

    bool operator==(const Metadata&) const = default;
  };

  // `content` may be null for an upstream's response whose body is still arriving.
  Representation(std::shared_ptr<const Body> content, http::Coding coding,
                 Metadata content_metadata);

  std::string_view get_not_modified_headers() const {
    return get_entity_headers().substr(0, type_offset_);
  }
  std::string_view get_entity_headers() const { return headers_; }
  std::string_view get_content_headers() const { return get_entity_headers().substr(vary_offset_); }

  void prefetch_response() const {
    os::prefetch_memory(headers_.data(), 256);
    if (body->size <= max_copied_body_size) os::prefetch_memory(body->bytes.data(), 256);
  }

  const std::shared_ptr<const Body> body;

 private:
  std::string headers_;
  std::size_t vary_offset_ = 0;
  std::size_t type_offset_ = 0;

 public:
  http::Validators validators;
  const Metadata metadata;
};

using Representations = std::array<std::shared_ptr<const Representation>, http::codings.size()>;

// The version of the password file that a verdict was computed from.
struct PasswordFileVersion {
  os::FileInfo info;
  std::string hash;  // only while the timestamps are too recent to reveal a further write
};

// The PHP script that serves a URL path.
struct PhpScript {
  std::string url_path;
  std::string file;           // with symlinks resolved
  std::string document_root;  // the same
};

// The result of loading a key. Immutable from then on.
struct Resource {
  const Representation& get_identity() const { return *representations[0]; }

  http::Status status = http::Status::ok;
  bool is_absent = false;  // the file does not exist, as opposed to being refused
  bool requires_https = false;
  bool is_in_maintenance = false;  // for some clients
  bool is_fixed = false;         // the policy's `fixed_response` replaces the status, which is 404
  bool is_compressible = false;  // the compress stage may add representations
  bool is_transient = false;     // an error that is not cached
  bool has_file_watch = false;   // a new hard link to the file invalidates the resource
  std::shared_ptr<const routing::Policy> policy = {};
  // A client must pass the access rules of all of these.
  std::vector<std::shared_ptr<const routing::Policy>> access_policies = {};
  Representations representations = {};

  std::string location = {};  // of a redirect
  std::string user = {};      // of a successful password verdict
  std::string file = {};      // the configured root and the URL path, symlinks unresolved
  std::string reason = {};    // why no file is served
  DependencySet dependencies = {};
  std::shared_ptr<const PasswordFileVersion> password_file = {};
  std::shared_ptr<const PhpScript> script = {};  // the status is then 404, for any other use
  std::uint64_t required_bytes = 0;  // of a listing that failed for lack of cache memory
};

// An error that the next request may not encounter.
Resource make_transient_error(http::Status status, std::string reason);

}  // namespace prws::files
