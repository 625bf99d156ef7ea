// The rows of the option table for sites and paths. options.cpp describes how to add one.

#include "prws/config/declare.hpp"
#include "prws/config/http_types.hpp"

namespace prws::config {
namespace {

using routing::PathOptions;
using routing::VirtualHostConfig;
using namespace types;

// For an option that usually has one value, which `prws config` then prints without brackets.
Option print_as_scalar(Option option) {
  option.is_list = false;
  return option;
}

std::vector<Option> declare_host_options() {
  return {
      declare("root", &VirtualHostConfig::root, file_path(), "",
              "The document root. It may be a symlink that is replaced while the server runs."),
      declare("hosts", &VirtualHostConfig::hosts, host(), "[]",
              "The host names of the site. For a named site, the default is its name."),
      print_as_scalar(declare(
          "tls.cert", &VirtualHostConfig::tls_certs, file_path(), "",
          "The certificate and its chain, in PEM format. A list has one for "
          "each key type, such as RSA and ECDSA. A site with none uses ACME if `acme.agree_tos` is "
          "set, and otherwise the top-level certificate, or else the first in the file.")),
      print_as_scalar(declare("tls.key", &VirtualHostConfig::tls_keys, file_path(), "",
                              "The private keys, in the order of `tls.cert`, unless they are in "
                              "the certificates' files.")),
      declare_table("mounts", "PREFIX", &VirtualHostConfig::mounts, mount_prefix(), file_path(),
                    "An additional directory to serve under a URL prefix."),
      declare("symlink_targets", &VirtualHostConfig::symlink_targets, file_path(), "[]",
              "Directories outside the root that symlinks may point into."),
      declare_table("redirects", "PATH", &VirtualHostConfig::redirects, redirect_source(),
                    redirect_target(),
                    "A redirect. A PATH that ends in /* matches everything under it, and a * at "
                    "the end of the target is replaced by the rest of the path. The query string "
                    "is kept, unless the target has one."),
  };
}

// Content-Type and Content-Encoding replace what the server would send, so they take one value.
void check_representation_header(const std::string& name, const Assignment& assignment) {
  if (name != "Content-Type" && name != "Content-Encoding") return;
  const std::string value = header_value().parse_single(assignment);
  if (value.empty()) return;
  if (name == "Content-Type" && value.find('/') == std::string::npos) {
    throw Error(R"(expected a media type, like "application/json")");
  }
  if (name == "Content-Encoding" && !util::is_token(value)) {
    throw Error(R"(expected one content coding, like "gzip", "br" or "zstd")");
  }
}

Option declare_headers_option() {
  Option option =
      declare_table("headers", "NAME", &PathOptions::headers, header_name(), header_value(),
                    "A response header, which is also sent with errors. A list sends one line for "
                    "each value, and an empty value removes the header. Cache-Control and Expires "
                    "apply only to successful responses and redirects. Content-Type sets the type "
                    "of the files, and Content-Encoding declares that they are stored encoded.");
  option.make_setter = [make_setter = std::move(option.make_setter)](const Assignment& assignment,
                                                                     const std::string& name) {
    check_representation_header(http::normalize_header_name(name), assignment);
    return make_setter(assignment, name);
  };
  return option;
}

std::vector<Option> declare_path_options() {
  return {
      declare("index", &PathOptions::index, string_without("/", "a file name"), "index.html",
              "The index files of a directory, in order of preference."),
      declare("clean_urls", &PathOptions::clean_urls, boolean(), "true",
              "Serve about.html for /about."),
      declare("list", &PathOptions::list, boolean(), "false",
              "Generate a listing for a directory that has no index file."),
      declare("dot_files", &PathOptions::dot_files, boolean(), "false",
              "Serve files and directories whose names begin with a dot."),
      declare("spa", &PathOptions::spa, spa_page(), "false",
              "For a single-page application: serve /index.html, or the given page, when a browser "
              "navigates to a missing path."),
      declare_table(
          "error_pages", "STATUS", &PathOptions::error_pages, error_status(), url_path(),
          "The error page for status 401, 403, 404, 405, 410, 413, 429, 451, 500, 502, 503 or 504, "
          "unless an upstream sent it. The "
          "default for 404 is /404.html, if it exists."),
      declare_headers_option(),
      declare("immutable", &PathOptions::immutable, boolean(), "false",
              "Let clients cache files for a year without revalidation. For file names that "
              "contain a content hash."),
      declare_table("types", "EXTENSION", &PathOptions::types, extension(), header_value(),
                    "The media type for a file extension."),
      declare("cors", &PathOptions::cors, origin(), "[]",
              "Origins that may make cross-origin requests."),
      declare("compress", &PathOptions::compress, boolean(), "true",
              "Compress text files of 1KiB to 8MiB in the background, and cache the result."),
      declare("https_redirect", &PathOptions::https_port, https_port(), "false",
              "Redirect plain HTTP to HTTPS, except for /.well-known/acme-challenge/. `true` uses "
              "the port of the first `tls.listen` address."),
      declare("hsts", &PathOptions::hsts, hsts(), "false",
              "Send Strict-Transport-Security over HTTPS. `true` is a max-age of one year."),
      declare("etag_ctime", &PathOptions::etag_ctime, boolean(), "true",
              "Include ctime in the ETag of a file over 8MiB. Disable it if mirrors must send the "
              "same ETag."),
  };
}

std::vector<Option> declare_access_options() {
  return {
      declare_nested<PathOptions>(
          "allow", [](PathOptions& path) -> auto& { return path.access_rule.allow; }, network(),
          "[]", "If this is not empty, all other clients get a 403."),
      declare_nested<PathOptions>(
          "deny", [](PathOptions& path) -> auto& { return path.access_rule.deny; }, network(), "[]",
          "Clients that get a 403, even if they match `allow`."),
      declare_nested<PathOptions>(
          "auth.file", [](PathOptions& path) -> auto& { return path.access_rule.password_file; },
          file_path({"off"}), "off",
          "An htpasswd file for Basic authentication. Its hashes may be bcrypt, apr1, yescrypt, "
          "scrypt, SSHA, or MD5, SHA-256 or SHA-512 crypt."),
      declare_nested<PathOptions>(
          "auth.realm", [](PathOptions& path) -> auto& { return path.access_rule.realm; },
          string_without("\"\\", "text with no quote or backslash"), "Restricted",
          "The realm of the Basic authentication challenge."),
      declare_nested<PathOptions>(
          "satisfy", [](PathOptions& path) -> auto& { return path.access_rule.satisfy; },
          enumeration<routing::AccessRule::Satisfy>({"all", "any"}), "all",
          "With \"any\", a client in `allow` needs no password, and any other may enter with one."),
  };
}

}  // namespace

std::vector<Option> declare_site_options() {
  std::vector<Option> rows = declare_host_options();
  std::ranges::move(declare_path_options(), std::back_inserter(rows));
  std::ranges::move(declare_access_options(), std::back_inserter(rows));
  return rows;
}

}  // namespace prws::config
