// Decides whether a request gets a cached response, waits for a fill, or is forwarded directly.

#include "prws/handlers/cached_request.hpp"

#include "prws/cache/response_url.hpp"
#include "prws/handlers/fill_codec.hpp"
#include "prws/handlers/request_rules.hpp"
#include "prws/handlers/response_metadata.hpp"
#include "prws/handlers/static_file_handler.hpp"
#include "prws/http/media_types.hpp"
#include "prws/http/target.hpp"

namespace prws::handlers {
namespace {

using cache::Fill;
using Bypass = cache::ResponseEntry::Bypass;

// A second fill is that of the request's own variant. After that it is forwarded directly, so that
// requests never queue one behind another.
constexpr unsigned max_joins = 2;

constexpr std::size_t max_kept_url_capacity = 512;

// With one of these, some frameworks treat a GET as another method.
bool overrides_method(std::string_view name) {
  return util::equals_ignore_case(name, "x-http-method-override") ||
         util::equals_ignore_case(name, "x-http-method") ||
         util::equals_ignore_case(name, "x-method-override");
}

std::string_view find_bypass_reason(const http::RequestHead& request) {
  using http::HeaderId;
  if (request.method != http::Method::get && request.method != http::Method::head)
    return "a method other than GET or HEAD";
  if (request.has_body) return "a body";
  if (request.wants_websocket) return "Upgrade";
  if (request.has(HeaderId::if_match)) return "If-Match";
  if (request.has(HeaderId::if_unmodified_since)) return "If-Unmodified-Since";
  if (http::is_event_stream_type(request[HeaderId::accept])) return "Accept: text/event-stream";
  return {};
}

}  // namespace

void CachedRequest::start(http::Stream& stream, ForwardingRoute route) {
  if (!stream.cached_request) stream.cached_request = std::make_unique<CachedRequest>(stream);
  stream.uses_response_cache = true;
  CachedRequest& request = get(stream);
  request.route_ = std::move(route);
  request.read_request();
}

// This usually runs in the parse stage, so that the resource manager has less to do.
void CachedRequest::read_request() {
  std::construct_at(&state_);
  state_.bypass_reason = find_bypass_reason(stream_.request);
  http::for_each_header(stream_.request.header_lines,
                        [&](std::string_view name, std::string_view value) {
                          state_.has_credentials |= is_credential_header(name);
                          if (util::equals_ignore_case(name, "cache-control"))
                            state_.directives.add_directives(value);
                          if (overrides_method(name))
                            state_.bypass_reason = "a header that overrides the method";
                        });
  if (state_.directives.no_store) state_.bypass_reason = "Cache-Control: no-store";

  const auto [authority, target] = http::get_origin_form(stream_.request, stream_.arena);
  cache::format_response_url(url_, stream_.is_secure, authority, target);
  std::construct_at(&state_.key.url, cache::make_url_key(url_));
  state_.key.route_id = route_.policy->response_cache_id + (route_.is_protected ? 1 : 0);
  if (route_.script)
    state_.key.route_id = util::hash_text(route_.script->file, state_.key.route_id);
  if (const std::string_view rewritten = get_rewritten_target(stream_); !rewritten.empty())
    state_.key.route_id = util::hash_text(rewritten, state_.key.route_id);
}

// Such a request is answered from a complete body, not while the body arrives.
bool CachedRequest::needs_whole_body() const {
  return stream_.request.method == http::Method::head || stream_.request.has(http::HeaderId::range);
}

CachedRequest::Step CachedRequest::process(const HandlerContext& context) {
  if (context.responses == nullptr) return Step::forward;
  state_.cache = &context.responses->cache;
  if (!state_.bypass_reason.empty()) return forward();
  for (;;) {
    if (const std::optional<Step> step = reader_ ? follow_fill(context) : look_up(context))
      return *step;
  }
}

// Empty if the request has joined or started a fill.
std::optional<CachedRequest::Step> CachedRequest::look_up(const HandlerContext& context) {
  const http::CacheDirectives& directives = state_.directives;
  state_.cache->release(state_.pin);
  cache::ResponseEntry& entry =
      state_.cache->acquire_entry(state_.pin, state_.key, stream_.request.header_lines);
  const cache::ResponseMetadata* stored = entry.metadata.get();
  const bool is_for_others = stored != nullptr && state_.has_credentials && !stored->is_public;
  state_.metadata = is_for_others ? nullptr : stored;
  if (state_.metadata != nullptr) [[likely]] {
    const http::Freshness& freshness = stored->freshness;
    const bool is_stale = freshness.get_age(context.now) >= freshness.lifetime;
    state_.forward_reason = {};
    if (freshness.is_usable(directives, context.now)) [[likely]]
      return select_entry(is_stale ? Result::stale : Result::hit, context.now);
    // Once the upstream has timed out, no further request waits for it while it has a choice.
    if (freshness.is_usable_while_revalidating(directives, context.now) ||
        (entry.has_timed_out && freshness.is_usable_after_error(directives, context.now))) {
      if (!entry.fill) start_fill(context, true, false);
      return select_entry(Result::stale, context.now);
    }
    state_.forward_reason = is_stale ? "stale" : "request";
  } else {
    state_.forward_reason = entry.key.scope != 0 ? "vary-miss" : "uri-miss";
  }
  if (directives.only_if_cached) {
    state_.failure_status = http::Status::gateway_timeout;
    return Step::failed;
  }
  if (is_for_others || should_bypass(entry) || ++state_.join_count > max_joins) return forward();

  // A reader that cannot send yet could make the other readers wait for each other.
  const bool may_share = !directives.no_cache && directives.max_age != Duration() &&
                         (stored == nullptr || stored->freshness.is_ever_fresh()) &&
                         !context.responses->is_behind_other_stream(stream_);
  state_.is_leader = !may_share || !entry.fill;
  if (!state_.is_leader) {
    reader_ = std::make_unique<FillReader>(entry.fill, context.connection);
  } else if (!start_fill(context, may_share, true)) {
    return forward();
  }
  stream_.awaits_fill = stream_.was_forwarded = true;
  return std::nullopt;
}

// A fill asks for the whole response. So HEAD and Range start one only once that is known to be
// storable: a large file must not be fetched for a part of it, nor a single-use URL twice.
bool CachedRequest::should_bypass(cache::ResponseEntry& entry) const {
  if (entry.is_known_storable) entry.bypass = Bypass::none;
  return entry.bypass == Bypass::all ||
         (entry.bypass == Bypass::with_credentials && state_.has_credentials) ||
         (needs_whole_body() && !entry.metadata && !entry.fill && !entry.is_known_storable);
}

// The reader joins first, because a fill that has none drops a response that it cannot store.
bool CachedRequest::start_fill(const HandlerContext& context, bool is_shared, bool is_awaited) {
  const std::shared_ptr<Fill> fill =
      state_.cache->create_fill(get_entry(), is_shared, state_.has_credentials);
  if (is_awaited) reader_ = std::make_unique<FillReader>(fill, context.connection);
  auto codec = create_fill_codec({stream_, route_, context.responses->get_origin(), get_entry()},
                                 *state_.cache, fill);
  const auto writer =
      codec ? context.responses->open_fill_connection(std::move(codec)) : std::nullopt;
  writer ? fill->set_writer(*writer)
         : state_.cache->apply_fill(fill, fill->get_progress(), context.now);
  return writer.has_value();
}

// Empty if the request has left the fill, and must be looked up again.
std::optional<CachedRequest::Step> CachedRequest::follow_fill(const HandlerContext& context) {
  reader_->poll_progress();
  const Fill::Progress& progress = reader_->get_progress();
  state_.cache->apply_fill(reader_->get_fill(), progress, context.now);
  const bool has_failed = progress.state == Fill::State::failed;
  if (!progress.metadata && !has_failed) return Step::pending;

  const bool has_error = has_failed || (!progress.is_revalidated &&
                                        http::is_upstream_error(progress.metadata->status));
  if (has_error && state_.metadata != nullptr &&
      state_.metadata->freshness.is_usable_after_error(state_.directives, context.now)) {
    leave_fill();
    return select_entry(Result::stale, context.now);
  }
  if (!progress.metadata) return handle_fill_failure();

  if (!may_use_fill(progress)) {
    leave_fill();
    return std::nullopt;
  }
  if (needs_whole_body() && !progress.identity) {
    if (progress.state == Fill::State::running && progress.refusal.empty()) return Step::pending;
    return forward();
  }
  return select_fill(context);
}

// A 502 may be due to the leader's own request, so the others get one more attempt.
std::optional<CachedRequest::Step> CachedRequest::handle_fill_failure() {
  state_.failure_status = reader_->get_progress().failure_status;
  if (!state_.is_leader && state_.join_count == 1 &&
      state_.failure_status == http::Status::bad_gateway) {
    leave_fill();
    return std::nullopt;
  }
  stream_.awaits_fill = false;
  set_result(state_.is_leader ? Result::miss : Result::collapsed);
  return Step::failed;
}

// The response is the leader's own. Any other request gets it only if the cache could serve it.
bool CachedRequest::may_use_fill(const Fill::Progress& progress) const {
  if (state_.is_leader) return true;
  const cache::ResponseMetadata& metadata = *progress.metadata;
  return progress.refusal.empty() && progress.state != Fill::State::failed &&
         (!state_.has_credentials || metadata.is_public) &&
         metadata.freshness.is_usable_by_waiter(state_.directives, stream_.start_time) &&
         metadata.matches_variant(stream_.request.header_lines);
}

CachedRequest::Step CachedRequest::select_entry(Result result, Instant now) {
  state_.age = state_.metadata->freshness.get_age(now);
  state_.representation = &state_.cache->select_representation(
      state_.pin, stream_.get_handler_state<StaticFileState>().codings);
  os::prefetch_memory(state_.representation, 128);
  if (state_.representation == &get_entry().resource.get_identity())
    state_.cache->record_body_use(get_entry(), now);
  set_result(result);
  return Step::ready;
}

CachedRequest::Step CachedRequest::select_fill(const HandlerContext& context) {
  const Fill::Progress& progress = reader_->get_progress();
  state_.metadata = progress.metadata.get();
  const http::Freshness& freshness = state_.metadata->freshness;
  state_.age = state_.is_leader ? freshness.upstream_age : freshness.get_age(context.now);
  if (progress.is_revalidated || needs_whole_body()) {
    stream_.awaits_fill = false;
    state_.representation = progress.identity.get();
    // The entry that now has this body may also have compressed versions of it.
    state_.cache->release(state_.pin);
    if (state_.cache->acquire_entry(state_.pin, state_.key, stream_.request.header_lines)
            .resource.representations[0] == progress.identity) {
      state_.representation = &state_.cache->select_representation(
          state_.pin, stream_.get_handler_state<StaticFileState>().codings);
    }
  }
  set_result(!state_.is_leader         ? Result::collapsed
             : progress.is_revalidated ? Result::revalidated
                                       : Result::miss);
  return Step::ready;
}

CachedRequest::Step CachedRequest::forward() {
  leave_fill();
  const http::Method method = stream_.request.method;
  state_.forward_reason =
      method == http::Method::get || method == http::Method::head ? "bypass" : "method";
  // A long response must not keep a stored one in memory.
  if (state_.pin.entry != nullptr && get_entry().metadata && get_entry().bypass == Bypass::none)
    state_.cache->release(state_.pin);
  state_.max_body_size = state_.cache->get_max_body_size();
  set_result(Result::bypass);
  return Step::forward;
}

void CachedRequest::leave_fill() {
  reader_.reset();
  stream_.awaits_fill = false;
}

void CachedRequest::set_result(Result result) {
  state_.result = result;
  telemetry::count(static_cast<telemetry::Counter>(
      static_cast<unsigned>(telemetry::Counter::response_cache_hits) +
      static_cast<unsigned>(result)));
}

void CachedRequest::finish(cache::ReleaseQueue::Collector& releases) {
  releases.release(state_.pin);
  reader_.reset();
  route_ = {};
  if (url_.capacity() > max_kept_url_capacity) std::string().swap(url_);
}

}  // namespace prws::handlers
