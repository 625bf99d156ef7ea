// Selects the response to a request: access control, the representation and the error page.

#include "prws/handlers/static_file_handler.hpp"

#include "prws/files/allowed_roots.hpp"
#include "prws/handlers/local_response.hpp"
#include "prws/http/target.hpp"

namespace prws::handlers {
namespace {

using files::CacheKey;
using http::HeaderId;
using http::Method;
using http::Status;
using PolicyPointers = boost::container::small_vector<const routing::Policy*, 4>;

bool prefers_json_listing(const http::Stream& stream) {
  return stream.path.ends_with('/') &&
         (stream.request[HeaderId::accept].starts_with("application/json") ||
          get_effective_query(stream) == "?format=json");
}

bool is_navigation(const http::RequestHead& request) {
  return request[HeaderId::fetch_mode] == "navigate" ||
         request[HeaderId::accept].find("text/html") != std::string_view::npos;
}

// Each step either updates the selection, or returns false to wait for a load. After a wait the
// steps run again from the start, and the pins give them the same resources.
class FileSelector {
 public:
  FileSelector(http::Stream& stream, const HandlerContext& context)
      : stream_(stream),
        request_(stream.request),
        state_(stream.get_handler_state<StaticFileState>()),
        selection_(state_.selection),
        context_(context) {}

  bool select_response() {
    selection_ = {};
    state_.key.text = stream_.path;  // which moves when the stream is detached from the input
    selection_.resource = state_.route_resource != nullptr
                              ? state_.route_resource
                              : acquire_resource(state_.target_pin, state_.key);
    if (selection_.resource == nullptr) return false;
    if (state_.rejection != Status::ok) {
      selection_.status = state_.rejection;
    } else if (selection_.resource->requires_https && !stream_.is_secure) {
      select_https_redirect();
    } else if (selection_.resource->is_in_maintenance || stream_.has_request_rules) [[unlikely]] {
      check_maintenance();
    }
    if (selection_.status == Status::ok && is_protected(stream_, *selection_.resource) &&
        !check_access())
      return false;
    if (selection_.status == Status::ok && selection_.resource->is_fixed && !answers_preflight())
        [[unlikely]]
      return select_fixed_response();
    if (selection_.status == Status::ok) {
      selection_.is_forwarded = state_.may_forward && should_forward();
      if (selection_.is_forwarded) return true;
      selection_.status = get_status_for_method();
    }
    if (selection_.status == Status::ok) {
      selection_.representation =
          &context_.cache.select_representation(state_.target_pin, state_.codings);
      os::prefetch_memory(selection_.representation, 128);
      return true;
    }
    return !http::is_error(selection_.status) || !selection_.resource->policy ||
           select_error_page();
  }

 private:
  const files::Resource* acquire_resource(cache::Pin& pin, const CacheKey& key) {
    return context_.cache.acquire_resource(pin, key, context_.connection, context_.now);
  }

  // Before access control, so that no password is requested over plain HTTP.
  void select_https_redirect() {
    selection_.redirects_to_https = !request_[HeaderId::host].empty();
    const bool must_keep_method = state_.may_forward && !request_.is_safe_method();
    selection_.status = !selection_.redirects_to_https ? Status::bad_request
                        : must_keep_method             ? Status::permanent_redirect
                                                       : Status::moved_permanently;
  }

  void check_maintenance() {
    for (const routing::Policy* policy :
         {get_source_policy(stream_), selection_.resource->policy.get()}) {
      if (policy == nullptr || !policy->maintenance.applies_to(stream_.client)) continue;
      selection_.status = Status::unavailable;
      selection_.is_maintenance = true;
      selection_.refusing_policy = policy;
    }
  }

  // Those of the resource, and then that of the path before a rewrite.
  PolicyPointers list_access_policies() const {
    PolicyPointers policies;
    for (const auto& policy : selection_.resource->access_policies)
      policies.push_back(policy.get());
    if (has_protected_source(stream_)) policies.push_back(get_source_policy(stream_));
    return policies;
  }

  // Leaves the status `ok` if the client passes every access rule.
  bool check_access() {
    const PolicyPointers policies = list_access_policies();
    for (const routing::Policy* policy : policies) {
      if (!policy->access_rule.allows_client(stream_.client)) selection_.status = Status::forbidden;
    }
    if (is_cors_preflight(request_)) return true;
    for (; selection_.status == Status::ok && state_.passed_policy_count < policies.size();
         ++state_.passed_policy_count) {
      const routing::Policy& policy = *policies[state_.passed_policy_count];
      if (!policy.access_rule.requires_password(stream_.client)) continue;
      if (!check_credentials(policy)) return false;
      if (selection_.status != Status::ok) break;
    }
    return true;
  }

  bool check_credentials(const routing::Policy& policy) {
    selection_.refusing_policy = &policy;
    selection_.status = Status::unauthorized;
    if (!request_.has(HeaderId::authorization)) return true;
    // A user name is left from an earlier rule, whose result must not be reused for this one.
    if (!std::exchange(stream_.user, {}).empty()) context_.cache.release(state_.credential_pin);
    const files::Resource* result = acquire_resource(
        state_.credential_pin,
        {CacheKey::Kind::password, policy.password_file_id, request_[HeaderId::authorization]});
    if (result == nullptr) return false;
    selection_.status = result->status;
    stream_.user = result->user;
    return true;
  }

  // A preflight has not been asked for a password, so it must not get anything protected.
  bool answers_preflight() const {
    const auto requires_password = [&](const routing::Policy* policy) {
      return policy->access_rule.requires_password(stream_.client);
    };
    return is_cors_preflight(request_) &&
           (!selection_.resource->policy->cors.empty() ||
            std::ranges::any_of(list_access_policies(), requires_password));
  }

  bool select_fixed_response() {
    const routing::FixedResponse& response = *selection_.resource->policy->fixed_response;
    selection_.status = response.status;
    selection_.is_fixed = !response.body.empty() || !http::is_error(response.status) ||
                          http::get_status_line(response.status).empty();
    return selection_.is_fixed || select_error_page();
  }

  bool should_forward() const {
    const files::Resource& resource = *selection_.resource;
    if (resource.status != Status::not_found || !resource.policy ||
        !resource.policy->upstream.is_enabled() || answers_preflight())
      return false;
    const routing::Policy& policy = *resource.policy;
    if (policy.upstream.is_php()) return resource.script != nullptr;
    return !resource.is_absent || policy.spa.empty() || !is_navigation(request_);
  }

  Status get_status_for_method() const {
    if (request_.method == Method::options) return Status::no_content;
    const Status status = selection_.resource->status;
    const bool applies_to_any_method = state_.may_forward && status != Status::ok;
    return request_.is_safe_method() || applies_to_any_method ? status : Status::method_not_allowed;
  }

  // The single-page app, or the site's page for the status.
  bool select_error_page() {
    const files::Resource& resource = *selection_.resource;
    selection_.varies_by_navigation = selection_.status == Status::not_found &&
                                      resource.is_absent && !resource.policy->spa.empty();
    const bool serves_app = selection_.varies_by_navigation && is_navigation(request_);
    std::string_view path =
        serves_app ? resource.policy->spa : resource.policy->find_error_page(selection_.status);
    if (selection_.is_maintenance && !selection_.refusing_policy->maintenance.page.empty())
      path = selection_.refusing_policy->maintenance.page;
    if (path.empty()) return true;

    // The status may have changed since an earlier call.
    cache::Pin& pin = state_.page_pin;
    if (pin.entry != nullptr && pin.entry->key.text != path) context_.cache.release(pin);
    const files::Resource* page =
        acquire_resource(pin, {CacheKey::Kind::page, state_.key.scope, path});
    if (page == nullptr) return false;

    const bool has_access = state_.passed_policy_count >= resource.access_policies.size();
    const bool may_see_page = page->access_policies.empty() ||
                              (has_access && files::includes_access_rules(resource.access_policies,
                                                                          page->access_policies));
    if (page->status != Status::ok || !may_see_page) return true;
    selection_.representation = &context_.cache.select_representation(pin, state_.codings);
    if (serves_app) {
      selection_.status = Status::ok;
      selection_.resource = page;
    }
    return true;
  }

  http::Stream& stream_;
  const http::RequestHead& request_;
  StaticFileState& state_;
  FileSelection& selection_;
  const HandlerContext& context_;
};

}  // namespace

void set_route_resource(http::Stream& stream, const std::shared_ptr<const routing::Policy>& policy,
                        std::optional<routing::Redirect> redirect) {
  auto resource = std::make_unique<files::Resource>();
  resource->status = redirect ? redirect->status : Status::not_found;
  if (redirect) resource->location = std::move(redirect->location);
  resource->requires_https = policy->requires_https(stream.path);
  resource->is_in_maintenance = policy->maintenance.is_enabled;
  resource->is_fixed = !redirect && policy->fixed_response;
  resource->policy = policy;
  if (!policy->access_rule.is_open()) resource->access_policies = {policy};
  stream.get_handler_state<StaticFileState>().route_resource = resource.release();
}

// The key is hashed here, in parallel, so that the resource manager has less to do.
StaticFileState& StaticFileHandler::create_state(http::Stream& stream,
                                                 const routing::Route& route) {
  auto& state = stream.create_handler_state<StaticFileState>();
  const http::RequestHead& request = stream.request;
  const auto kind =
      prefers_json_listing(stream) ? CacheKey::Kind::json_listing : CacheKey::Kind::page;
  std::construct_at(&state.key, kind, route.host->id, stream.path);
  // Ranges apply to the unencoded file, so that a download resumes whichever codings are cached.
  if (request.has(HeaderId::accept_encoding) &&
      !(request.has(HeaderId::range) && request.method == Method::get)) {
    state.codings = http::parse_accept_encoding(request[HeaderId::accept_encoding]);
  }
  return state;
}

void StaticFileHandler::start_stream(http::Stream& stream, const routing::Route& route) const {
  create_state(stream, route);
  stream.discard_request_body();
  if (stream.request.method == Method::other) [[unlikely]] {
    stream.request.keep_alive = false;
    set_local_response(stream, Status::not_implemented);
  }
}

// A rejected request reaches the cache only if the path has an error page for it.
bool StaticFileHandler::reject_stream(http::Stream& stream, const routing::Route& route,
                                      Status status) const {
  stream.get_handler_state<StaticFileState>().rejection = status;
  return stream.state == http::Stream::State::processing &&
         !route.host->find_policy(stream.path)->find_error_page(status).empty();
}

void StaticFileHandler::prefetch_entry(http::Stream& stream, const cache::FileCache& cache) const {
  cache.prefetch_entry(stream.get_handler_state<StaticFileState>().key);
}

HandlerStatus StaticFileHandler::process_stream(http::Stream& stream,
                                                const HandlerContext& context) const {
  return FileSelector(stream, context).select_response() ? HandlerStatus::ready
                                                         : HandlerStatus::pending;
}

void StaticFileHandler::finish_stream(http::Stream& stream,
                                      cache::ReleaseQueue::Collector& releases) const {
  auto& state = stream.get_handler_state<StaticFileState>();
  // First, so that the cache entry is the file's last owner: closing a file may block.
  stream.response_body.reset();
  releases.release(state.target_pin);
  releases.release(state.credential_pin);
  releases.release(state.page_pin);
  delete state.route_resource;
  if (stream.has_request_rules) RequestRules::get(stream).clear();
}

}  // namespace prws::handlers
