// Turns a FileSelection into a response.

#include <fmt/format.h>

#include "prws/handlers/local_response.hpp"
#include "prws/handlers/representation_response.hpp"
#include "prws/handlers/static_file_handler.hpp"
#include "prws/http/target.hpp"

namespace prws::handlers {
namespace {

class FileResponseBuilder {
 public:
  explicit FileResponseBuilder(http::Stream& stream)
      : stream_(stream),
        request_(stream.request),
        response_(stream.response),
        selection_(stream.get_handler_state<StaticFileState>().selection) {}

  void build(std::time_t date) {
    if (selection_.representation == nullptr || selection_.status != http::Status::ok)
      return build_without_file();
    if (request_.has_condition_or_range()) return build_conditional(date);
    build_whole_file();
  }

 private:
  void build_whole_file() {
    selection_.representation->prefetch_response();
    start_response(http::Status::ok);
    set_whole_representation(stream_, *selection_.representation);
  }

  void build_conditional(std::time_t date) {
    prefer_client_copy();
    selection_.status = set_conditional_response(stream_, *selection_.representation, date);
    if (!http::is_error(selection_.status)) return start_response(selection_.status);
    selection_.representation = nullptr;
    build_without_file();
  }

  // A client that received the unencoded file before it was compressed has a copy that is valid.
  void prefer_client_copy() {
    const files::Representation& identity = selection_.resource->get_identity();
    for (const http::HeaderId id : {http::HeaderId::if_none_match, http::HeaderId::if_match}) {
      const auto is_listed = [&](const files::Representation& representation) {
        return request_[id].find(representation.validators.etag) != std::string_view::npos;
      };
      if (selection_.representation != &identity && is_listed(identity) &&
          !is_listed(*selection_.representation)) {
        selection_.representation = &identity;
      }
    }
  }

  // A redirect, an error, a fixed response, or the response to OPTIONS.
  void build_without_file() {
    const http::Status status = selection_.status;
    start_response(status);
    if (selection_.is_fixed) return set_fixed_body(*selection_.resource->policy);
    selection_.is_maintenance ? add_retry_after() : add_status_headers(stream_);
    if (status == http::Status::unauthorized && selection_.refusing_policy != nullptr) {
      response_.add_headers(selection_.refusing_policy->challenge);
    } else if (status >= http::Status::moved_permanently && !http::is_error(status)) {
      selection_.redirects_to_https
          ? add_location(format_https_url(), http::get_query(request_.target))
          : add_location(selection_.resource->location, get_effective_query(stream_));
    }
    if (selection_.representation == nullptr) return set_status_body(stream_);
    response_.add_headers(selection_.representation->get_content_headers());
    set_response_body(stream_, *selection_.representation,
                      {0, selection_.representation->body->size});
  }

  void set_fixed_body(const routing::Policy& policy) {
    if (!response_.allows_body()) return;
    const std::string_view type = policy.content_type.empty()
                                      ? std::string_view("text/plain; charset=utf-8")
                                      : policy.content_type;
    response_.add_headers(concatenate({"Content-Type: ", type, "\r\n"}));
    response_.content_length = policy.fixed_response->body.size();
    if (request_.method != http::Method::head)
      stream_.response_body.set_memory(policy.fixed_response->body);
  }

  void add_retry_after() {
    const fmt::format_int seconds(selection_.refusing_policy->maintenance.retry_after / 1s);
    response_.add_headers(concatenate({"Retry-After: ", seconds.c_str(), "\r\n"}));
  }

  // Sets the status, and the headers that depend on the path's options.
  void start_response(http::Status status) {
    response_.status = status;
    const files::Resource& resource = *selection_.resource;
    if (!resource.policy) return response_.add_headers(headers_without_policy);
    const routing::Policy& policy = *resource.policy;
    response_.add_headers(policy.get_header_block(status, is_protected(stream_, resource)));
    if (!policy.cors.empty()) add_cors_headers(policy);
    if (stream_.is_secure && !policy.hsts.empty()) {
      response_.add_headers(concatenate({"Strict-Transport-Security: ", policy.hsts, "\r\n"}));
    }
    if (selection_.varies_by_navigation) response_.add_headers("Vary: Accept, Sec-Fetch-Mode\r\n");
  }

  void add_cors_headers(const routing::Policy& policy) {
    const std::string_view origin = policy.match_origin(request_[http::HeaderId::origin]);
    if (origin.empty()) return;
    if (!policy.allows_any_origin())
      response_.add_headers(concatenate({"Access-Control-Allow-Origin: ", origin, "\r\n"}));
    if (!is_cors_preflight(request_)) return;
    const std::string_view methods = policy.upstream.is_enabled()
                                         ? request_[http::HeaderId::preflight_method]
                                         : "GET, HEAD, OPTIONS";
    std::string_view lines = concatenate(
        {"Access-Control-Allow-Methods: ", methods, "\r\nAccess-Control-Max-Age: 7200\r\n"});
    if (request_.has(http::HeaderId::preflight_headers)) {
      lines = concatenate({lines, "Access-Control-Allow-Headers: ",
                           request_[http::HeaderId::preflight_headers], "\r\n"});
    }
    response_.add_headers(lines);
  }

  std::string format_https_url() const {
    const int port = selection_.resource->policy->https_port;
    return fmt::format("https://{}{}{}", stream_.host, port == 443 ? "" : fmt::format(":{}", port),
                       http::encode_path(get_source_policy(stream_) != nullptr
                                             ? RequestRules::get(stream_).source_path
                                             : stream_.path));
  }

  // The request's query is kept, unless the location has its own, which may be empty.
  void add_location(std::string_view location, std::string_view request_query) {
    std::string_view base = location.substr(0, location.find('#'));
    const std::string_view fragment = location.substr(base.size());
    const std::string query = base.find('?') == base.npos ? http::encode_url(request_query) : "";
    if (base.find('?') == base.size() - 1) base.remove_suffix(1);
    response_.add_headers(concatenate({"Location: ", base, query, fragment, "\r\n"}));
  }

  std::string_view concatenate(std::initializer_list<std::string_view> parts) {
    return http::concatenate(parts, stream_.arena);
  }

  http::Stream& stream_;
  const http::RequestHead& request_;
  http::ResponseHead& response_;
  FileSelection& selection_;
};

}  // namespace

void StaticFileHandler::build_response(http::Stream& stream, std::time_t date) const {
  FileResponseBuilder(stream).build(date);
}

}  // namespace prws::handlers
