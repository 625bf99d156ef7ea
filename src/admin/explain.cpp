#include "prws/admin/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "prws/admin/explain_cache.hpp"
#include "prws/codec/protocols.hpp"
#include "prws/handlers/exchange.hpp"
#include "prws/handlers/local_response.hpp"
#include "prws/handlers/static_file_handler.hpp"
#include "prws/http/forwarded.hpp"
#include "prws/http/target.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::admin {
namespace {

std::string build_request_head(const ExplainRequest& request) {
  if (!request.url.starts_with('/') && request.url.find("://") == std::string::npos) {
    throw std::runtime_error(
        "expected a path that begins with /, or a URL that begins with http:// or https://");
  }
  std::string head =
      fmt::format("{} {} HTTP/1.1\r\n", request.method, http::encode_url(request.url));
  bool has_host = false;
  for (const std::string& header : request.headers) {
    head += header + "\r\n";
    has_host |= util::to_lowercase(header).starts_with("host:");
  }
  return head + (has_host ? "\r\n" : "Host: localhost\r\n\r\n");
}

const files::Resource& get_target_resource(const handlers::StaticFileState& state) {
  return state.route_resource != nullptr ? *state.route_resource : state.target_pin.entry->resource;
}

std::string format_line(std::string_view label, const std::string& value) {
  return value.empty()
             ? ""
             : fmt::format("{:7} {}\n", label, telemetry::escape_control_characters(value));
}

std::string describe_route(const http::Stream& stream, const routing::VirtualHost& site,
                           const routing::Policy* policy) {
  return format_line("site", fmt::format("{} ({})", site.name.empty() ? "default" : site.name,
                                         fmt::join(site.hosts, ", "))) +
         format_line("rewrite", std::string(handlers::get_rewritten_target(stream))) +
         format_line("path", std::string(stream.path)) +
         format_line("root", site.find_mount(std::string(stream.path)).second) +
         format_line("rules", policy != nullptr && !policy->patterns.empty()
                                  ? fmt::to_string(fmt::join(policy->patterns, "  "))
                                  : "none");
}

// It shows the request that the upstream would get, and contacts no server.
std::string describe_exchange(http::Stream& stream, const config::Settings& settings,
                              const std::string& cache_state) {
  const routing::Policy& policy = stream.exchange->get_policy();
  const files::PhpScript* script = stream.exchange->get_script();
  std::string text = describe_route(stream, settings.sites->find_by_host(stream.host), &policy);
  for (const routing::UpstreamUrl& url : policy.upstream.urls)
    text += format_line("upstream", url.text);
  if (script != nullptr) text += format_line("script", script->file);
  text += format_line("cache", cache_state);
  const auto request = handlers::build_forwarded_request(
      stream, policy, script,
      {-1, stream.client, net::is_in_networks(stream.client, settings.trusted_proxies)});
  if (!request) return text;
  text += fmt::format("\n{} {}\n{}", request->method, request->target, request->header_lines);
  for (const auto& [name, value] : request->variables) {
    if (value) text += fmt::format("{}={}\n", name, telemetry::escape_control_characters(*value));
  }
  std::erase(text, '\r');
  text.pop_back();
  return text;
}

std::string describe_status_cause(const http::Stream& stream,
                                  const handlers::StaticFileState& state) {
  const files::Resource& target = get_target_resource(state);
  const handlers::FileSelection& selection = state.selection;
  if (selection.redirects_to_https)
    return "https_redirect is on; use an https:// URL to see the rest";
  if (selection.is_maintenance)
    return "maintenance.enabled is true, and the client is not in maintenance.allow";
  if (selection.status == http::Status::unauthorized && selection.refusing_policy != nullptr) {
    return fmt::format("a password from {} is required",
                       selection.refusing_policy->access_rule.password_file);
  }
  for (const auto& policy : target.access_policies) {
    if (!policy->access_rule.allows_client(stream.client))
      return fmt::format("allow or deny rejects {}", stream.client.to_string());
  }
  if (const cache::Entry* credential = state.credential_pin.entry;
      credential != nullptr && credential->resource.is_transient) {
    return credential->resource.reason;
  }
  if (handlers::has_protected_source(stream) && selection.status == http::Status::forbidden)
    return "allow or deny rejects the client for the path before the rewrite";
  if (target.is_fixed) return "the path has the option `respond`";
  if (selection.status == http::Status::content_too_large) return "the body exceeds max_body_size";
  if (state.route_resource != nullptr && !target.location.empty())
    return "the path matches an entry of redirects or rewrites";
  if (!selection.varies_by_navigation) return target.reason;
  return target.reason + (selection.status == http::Status::ok
                              ? "; spa answers this navigation"
                              : "; spa answers only navigations (Accept: text/html)");
}

std::string describe_selection(http::Stream& stream, const routing::Router& router) {
  const auto& state = stream.get_handler_state<handlers::StaticFileState>();
  const files::Resource& target = get_target_resource(state);
  std::string text = describe_route(stream, router.find_by_host(stream.host), target.policy.get());
  const files::Representation* selected = state.selection.representation;
  std::string file = target.file;
  for (const http::CodingNames& names : http::codings) {
    if (selected != nullptr &&
        target.representations[http::to_index(names.coding)].get() == selected)
      file += names.suffix;
  }
  text += format_line("file", target.file.empty() ? "" : file);
  text += format_line("why", describe_status_cause(stream, state));
  if (state.page_pin.entry != nullptr && selected != nullptr)
    text += format_line("page", state.page_pin.entry->resource.file);
  return text + "\n";
}

std::string_view describe_local_response(http::Status status) {
  if (status == http::Status::not_implemented) return "this method is not served on this path";
  if (status == http::Status::no_content) return "the request is about the whole server";
  return "the request is malformed or too large, or its path leaves the root or is ambiguous";
}

// One request, passed through the codec, the router and the handler on this thread.
class Explainer final : public codec::RequestSink {
 public:
  Explainer(const config::Settings& settings, const net::IpAddress& client, bool is_secure)
      : settings_(settings), client_(client), is_secure_(is_secure) {
    cache_.configure(settings.sites, {settings.cache_bytes, 16, settings.cache_descriptors});
    context_->date = os::get_calendar_time();
  }
  Explainer(const Explainer&) = delete;
  Explainer& operator=(const Explainer&) = delete;
  ~Explainer() {
    context_->streams.splice(context_->streams.end(), context_->closed_streams);
    cache::ReleaseQueue::Collector releases(cache_.get_release_queue());
    context_->streams.clear_and_dispose([&](http::Stream* stream) {
      if (stream->handler != nullptr) stream->handler->finish_stream(*stream, releases);
      delete stream;
    });
  }

  // Takes the request as far as its response or its exchange.
  http::Stream& run_request(std::string_view head) {
    context_->input.append(head);
    codec::get_default_codec().decode_input(*context_, *this);
    if (context_->streams.empty())
      throw std::runtime_error("the method and headers do not form a request");
    http::Stream& stream = context_->streams.front();
    if (stream.state == http::Stream::State::processing) process_stream(stream);
    return stream;
  }

  std::string describe_response(http::Stream& stream) {
    std::string description =
        fmt::format("why     {}\n\n", describe_local_response(stream.response.status));
    if (stream.state == http::Stream::State::processing) {
      stream.handler->build_response(stream, context_->date);
      stream.state = http::Stream::State::response_ready;
      description = describe_selection(stream, *settings_.sites);
    }
    return description + encode_response_head(stream);
  }

  void accept_request(http::Stream& stream, http::Status status) override {
    stream.client = client_;
    stream.is_secure = is_secure_;
    status == http::Status::ok ? handlers::route_stream(stream, *settings_.sites)
                               : handlers::set_local_response(stream, status);
  }

 private:
  // Until no job is left, so that the result is that of every request after a file's first.
  void process_stream(http::Stream& stream) {
    for (;;) {
      const auto status = stream.handler->process_stream(stream, {cache_, 0, Clock::now()});
      engine::Batch jobs = cache_.take_jobs();
      const bool is_ready = jobs.empty() && status == handlers::HandlerStatus::ready;
      run_jobs(cache_, std::move(jobs));
      if (is_ready || stream.exchange != nullptr) return;
    }
  }

  std::string encode_response_head(http::Stream& stream) {
    stream.response_body.reset();
    std::string text(1 + codec::OutputBuffer::max_overshoot, '\0');
    util::MemoryBudget unused_budget;
    http::BodyContext body_context{Clock::now(), unused_budget};
    codec::OutputBuffer output(text.data(), 1, false, body_context);
    codec::get_default_codec().encode_output(*context_, output);
    text.resize(std::min(text.find("\r\n\r\n"), output.get_bytes().size()));
    std::erase(text, '\r');
    return text;
  }

  const config::Settings& settings_;
  const net::IpAddress client_;
  const bool is_secure_;
  cache::FileCache cache_;
  const std::unique_ptr<codec::CodecContext> context_ = std::make_unique<codec::CodecContext>();
};

}  // namespace

std::string explain(const config::Settings& settings, const ExplainRequest& request,
                    Control* control) {
  const auto client = net::IpAddress::parse(request.client);
  if (!client) throw std::runtime_error(fmt::format("\"{}\" is not an address", request.client));
  const bool is_secure = util::to_lowercase(request.url).starts_with("https://");
  const std::string head = build_request_head(request);
  Explainer explainer(settings, *client, is_secure);
  http::Stream& stream = explainer.run_request(head);
  if (stream.exchange == nullptr) return explainer.describe_response(stream);
  if (!stream.uses_response_cache || control == nullptr)
    return describe_exchange(stream, settings, describe_cache_state(stream, nullptr));

  // The route of a cached response includes the secrets that `settings` lacks.
  const config::Settings live_settings = control->get_settings();
  return describe_exchange(
      stream, settings,
      describe_cache_state(Explainer(live_settings, *client, is_secure).run_request(head),
                           control));
}

}  // namespace prws::admin
