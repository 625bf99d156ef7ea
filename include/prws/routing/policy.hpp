#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "prws/http/status.hpp"
#include "prws/net/address.hpp"
#include "prws/routing/request_options.hpp"
#include "prws/routing/upstream_options.hpp"

namespace prws::routing {

// The address lists and the password file that restrict access to a path.
struct AccessRule {
  std::vector<net::Network> allow;
  std::vector<net::Network> deny;
  std::string password_file;
  std::string realm;
  enum class Satisfy : std::uint8_t { all, any } satisfy{};

  bool is_open() const { return allow.empty() && deny.empty() && password_file.empty(); }
  bool allows_client(const net::IpAddress& client) const;  // perhaps only with a password
  bool requires_password(const net::IpAddress& client) const;
  bool operator==(const AccessRule&) const = default;
};

// From a header name to its values. Each value that is not empty is sent as one line.
using HeaderMap = std::map<std::string, std::vector<std::string>>;

std::string format_header_lines(const HeaderMap& headers);

inline constexpr std::string_view acme_challenge_prefix = "/.well-known/acme-challenge/";

// The options that may differ between paths. The option table describes them.
struct PathOptions {
  bool has_fixed_error() const { return fixed_response && http::is_error(fixed_response->status); }

  // True if some requests may be refused.
  bool has_restriction() const {
    return !access_rule.is_open() || has_fixed_error() || maintenance.is_enabled ||
           request.max_rate || request.max_requests.value != 0;
  }

  std::vector<std::string> index;
  bool clean_urls{};
  bool list{};
  std::string spa;
  bool compress{};
  bool etag_ctime{};
  bool immutable{};
  bool dot_files{};
  std::string content_type;      // from headers.Content-Type; empty to use the extension
  std::string content_encoding;  // from headers.Content-Encoding: the files are stored encoded
  HeaderMap headers;
  std::map<std::string, std::string> types;
  std::map<std::string, std::string> error_pages;
  std::vector<std::string> cors;
  AccessRule access_rule;
  int https_port{};  // the port to redirect to; 0 for no redirect
  std::string hsts;
  UpstreamOptions upstream;
  std::map<std::string, std::string> upstream_headers;
  std::map<std::string, std::string> fastcgi_params;
  std::uint64_t max_body_size{};
  std::optional<FixedResponse> fixed_response;
  MaintenanceOptions maintenance;
  RequestOptions request;

  std::vector<std::string> patterns;  // of the [paths] tables that were merged into these options
};

// The merged options of a path, with everything that can be precomputed from them.
struct Policy : PathOptions {
  explicit Policy(PathOptions options);

  // A certificate authority must be able to validate before there is a certificate.
  bool requires_https(std::string_view path) const {
    return https_port != 0 && !path.starts_with(acme_challenge_prefix);
  }

  // Returns the URL path of the error page, or an empty string.
  std::string_view find_error_page(http::Status status) const;

  // Returns the value for Access-Control-Allow-Origin, or an empty string.
  std::string_view match_origin(std::string_view origin) const;
  bool allows_any_origin() const { return allows_any_origin_; }

  // The header lines that the options add to a response. `is_protected` is true if any access rule
  // applies to the resource, including a rule of another path that leads to the same file.
  std::string_view get_header_block(http::Status status, bool is_protected) const {
    return header_blocks_[is_protected ? 1 : 0][classify_status(status)];
  }

  // The value of Cache-Control for `immutable`.
  static constexpr std::string_view immutable_directives = "max-age=31536000, immutable";

  std::string challenge;  // the WWW-Authenticate line of a 401
  std::uint64_t password_file_id = 0;
  std::uint64_t upstream_group_id = 0;
  std::uint64_t access_log_id = 0;      // of `request.access_log`
  std::uint64_t response_cache_id = 0;  // a hash of the options that a cached response depends on

 private:
  // The groups of statuses that have different caching headers.
  enum StatusClass { representation, redirect_or_empty, not_found, other_error, class_count };

  static StatusClass classify_status(http::Status status) {
    using http::Status;
    if (status < Status::no_content || status == Status::partial_content ||
        status == Status::not_modified) [[likely]] {
      return representation;
    }
    if (status < Status::bad_request) return redirect_or_empty;
    return status == Status::not_found ? not_found : other_error;
  }

  std::string build_header_block(StatusClass status_class, bool is_protected) const;

  std::array<std::array<std::string, class_count>, 2> header_blocks_;
  bool allows_any_origin_ = false;
  std::vector<std::pair<unsigned, std::string>> error_pages_by_code_;
};

}  // namespace prws::routing
