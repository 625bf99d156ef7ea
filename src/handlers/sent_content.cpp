#include "prws/handlers/sent_content.hpp"

namespace prws::handlers {
namespace {

constexpr std::uint64_t window_size = files::FileWindows::window_size;

void append_range(std::vector<http::Range>& ranges, http::Range range) {
  if (!ranges.empty() && ranges.back().end() == range.first) {
    ranges.back().size += range.size;
  } else {
    ranges.push_back(range);
  }
}

// Removes and returns the first bytes of `ranges`, up to the end of their window.
http::Range take_first_window(std::vector<http::Range>& ranges) {
  http::Range& first = ranges.front();
  const http::Range taken{first.first,
                          std::min(first.size, window_size - first.first % window_size)};
  first = {taken.end(), first.size - taken.size};
  if (first.size == 0) ranges.erase(ranges.begin());
  return taken;
}

}  // namespace

StreamingHash::StreamingHash() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  reset();
}

bool StreamingHash::update_from_file(int fd, http::Range range) {
  while (range.size > 0) {
    const std::span<char> buffer =
        get_read_buffer().first(std::min<std::uint64_t>(range.size, get_read_buffer().size()));
    if (!os::read_exactly(fd, range.first, buffer)) return false;
    update({buffer.data(), buffer.size()});
    range = {range.first + buffer.size(), range.size - buffer.size()};
  }
  return true;
}

std::span<char> get_read_buffer() {
  thread_local std::vector<char> buffer(64 << 10);
  return buffer;
}

http::Range get_window(const files::Body& body, std::uint64_t offset) {
  const std::uint64_t first = offset - offset % window_size;
  return {first, std::min(window_size, body.size - first)};
}

std::optional<std::uint64_t> hash_window(const files::Body& body, std::uint64_t offset) {
  StreamingHash hash;
  if (!hash.update_from_file(body.fd.get(), get_window(body, offset))) return std::nullopt;
  return hash.get_digest();
}

void SentContent::add_copied_bytes(std::uint64_t offset, std::string_view bytes) {
  append_range(copied_ranges_, {offset, bytes.size()});
  hash_.update(bytes);
}

void SentContent::add_spliced_range(http::Range range) { append_range(spliced_ranges_, range); }

SentContent::Comparison SentContent::compare_with_file(const files::Body& body) {
  // Each call is a job of its own, so that a huge file neither times out nor occupies a thread.
  constexpr Duration max_call_duration = 100ms;
  if (!sent_digest_) {
    sent_digest_ = hash_.get_digest();
    hash_.reset();
  }
  for (const Instant deadline = Clock::now() + max_call_duration; Clock::now() < deadline;) {
    if (!spliced_ranges_.empty()) {
      const std::uint64_t offset = take_first_window(spliced_ranges_).first;
      errno = ENODATA;
      if (hash_window(body, offset) != body.windows->find_hash(offset)) return Comparison::failed;
    } else if (!copied_ranges_.empty()) {
      if (!hash_.update_from_file(body.fd.get(), take_first_window(copied_ranges_)))
        return Comparison::failed;
    } else {
      errno = ENODATA;
      return hash_.get_digest() == sent_digest_ ? Comparison::equal : Comparison::failed;
    }
  }
  return Comparison::incomplete;
}

}  // namespace prws::handlers
