#include "prws/http/stream.hpp"

#include <functional>

namespace prws::http {

void Stream::update_wait_state(Instant now, WaitReason otherwise) {
  const auto since = state == State::sending ? response_body.get_pending_since() : std::nullopt;
  if (const auto resume_time = since ? response_body.get_resume_time() : std::nullopt) {
    wait = {WaitReason::throttled, *resume_time};
  } else if (since && (!awaits_fill || is_client_closing)) {
    wait = {awaits_fill ? WaitReason::half_closed : WaitReason::response_body, *since};
  } else {
    set_wait_reason(state == State::processing && !awaits_fill ? WaitReason::handler : otherwise,
                    now);
  }
}

void Stream::detach_from_input() {
  if (input_text.empty()) return;
  const std::string_view source = std::exchange(input_text, {});
  const std::string_view copy = concatenate({source}, arena);
  const auto move_view = [&](std::string_view& view) {
    if (std::less_equal()(source.begin(), view.begin()) &&
        std::less_equal()(view.end(), source.end())) {
      view = copy.substr(static_cast<std::size_t>(view.begin() - source.begin()), view.size());
    }
  };
  request.for_each_view(move_view);
  move_view(host);
  move_view(path);
}

void Stream::compact() {
  PRWS_ASSERT(state >= State::sending);
  request.keep_only_logged_headers();
  response.header_blocks.clear();
  input_text = early_hints = host = path = {};
  std::size_t size = 0;
  request.for_each_view([&](std::string_view view) { size += view.size() + 1; });
  util::Arena compacted;
  compacted.add_chunk(size);
  request.for_each_view([&](std::string_view& view) { view = concatenate({view}, compacted); });
  arena = std::move(compacted);
}

std::size_t Stream::get_memory_usage() const {
  // Upper bounds for objects whose types are not known here.
  constexpr std::size_t codec_overhead = 512;
  constexpr std::size_t producer_size = 1024;
  constexpr std::size_t extension_size = 512;
  return sizeof *this + (is_tunnel ? 0 : codec_overhead) + codec_buffer_size +
         (has_request_rules ? extension_size : 0) +
         (uses_response_cache ? extension_size + request.target.size() : 0) +
         arena.get_memory_usage() +
         (input_text.empty() ? 0 : std::max(input_text.size() + 1, util::Arena::chunk_size)) +
         (request_body ? request_body->get_memory_usage() : 0) +
         (response_body.is_in_memory() || exchange != nullptr ? 0 : producer_size);
}

}  // namespace prws::http
