#include "prws/webstone/load_generator.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "prws/net/socket.hpp"

namespace prws::webstone {
namespace {

std::discrete_distribution<std::size_t> make_page_distribution(const FileList& pages) {
  std::vector<double> weights(pages.size());
  std::ranges::transform(pages, weights.begin(), &Page::weight);
  return {weights.begin(), weights.end()};
}

// The exact request of WebStone 2.0.1, with no Host and a malformed Accept.
std::string build_request(const Page& page) {
  return fmt::format("GET {} HTTP/1.0\r\nAccept: */* HTTP/1.0\r\n\r\n", page.path);
}

}  // namespace

LoadGenerator::LoadGenerator(net::Address server, const FileList& pages, Duration timeout,
                             unsigned seed)
    : server_(server),
      pages_(pages),
      timeout_(timeout),
      random_(seed),
      page_distribution_(make_page_distribution(pages)) {}

RequestStats LoadGenerator::run(Load load, Instant step_end) {
  const Instant start = Clock::now();
  const auto get_next_start_time = [&] {
    const std::chrono::duration<double> offset(static_cast<double>(stats_.started_count) /
                                               load.rate);
    return load.rate > 0 ? start + std::chrono::duration_cast<Duration>(offset) : Instant::max();
  };
  const auto has_work = [&] { return load.clients > 0 || load.rate > 0 || !requests_.empty(); };
  for (Instant now = start; now < step_end; now = Clock::now()) {
    while (!requests_.empty() && requests_.front().start_time + timeout_ <= now) {
      finish_request(requests_.begin(),
                     {Failure::timeout, "no complete response within --timeout"});
    }
    // Start at most one batch, so that responses are read even if this thread is overloaded.
    for (std::size_t i = 0;
         i < os::max_transfers && (requests_.size() < load.clients || get_next_start_time() <= now);
         ++i) {
      start_request(std::min(Clock::now(),
                             get_next_start_time()));  // a late start is part of the response time
    }
    if (!has_work()) break;
    Instant wake =
        requests_.size() < load.clients ? now : std::min(step_end, get_next_start_time());
    if (!requests_.empty()) wake = std::min(wake, requests_.front().start_time + timeout_);
    for (const auto [socket, events] : epoll_.wait(wake - Clock::now())) {
      process_events(by_socket_.at(socket), events);
      if (requests_.size() < load.clients) start_request(Clock::now());
    }
  }
  const Instant middle = start + (step_end - start) / 2;
  stats_.stalled_count = std::ranges::count_if(
      requests_, [&](const Request& request) { return request.start_time < middle; });
  return std::exchange(stats_, {});
}

void LoadGenerator::start_request(Instant now) {
  ++stats_.started_count;
  const Page& page = pages_[page_distribution_(random_)];
  std::string text = build_request(page);
  const auto request =
      requests_.insert(requests_.end(), {net::start_connect(server_), &page, now, std::move(text)});
  if (!request->socket || !epoll_.add(request->socket.get(), os::Epoll::edge_triggered)) {
    return finish_request(request, {Failure::connect, os::describe_errno(errno)});
  }
  by_socket_.emplace(request->socket.get(), request);
  process_events(request, os::writable);  // a loopback connect has already completed
}

void LoadGenerator::process_events(RequestIterator request, os::Events events) {
  if (!request->unsent.empty()) {
    const ssize_t sent = net::send_bytes(request->socket.get(), request->unsent);
    if (sent > 0) request->unsent.erase(0, static_cast<std::size_t>(sent));
    if (sent < 0 && sent != -EAGAIN) {
      return finish_request(request,
                            {Failure::connect, os::describe_errno(static_cast<int>(-sent))});
    }
  }
  if ((events & os::readable) == 0) return;
  if (const auto validation = request->response.read(request->socket.get(), request->page->size)) {
    finish_request(request, *validation);
  }
}

void LoadGenerator::finish_request(RequestIterator request,
                                   const ResponseReader::Validation& validation) {
  if (validation.failure) {
    ++stats_.failures[static_cast<std::size_t>(*validation.failure)];
    if (stats_.first_failure.empty()) {
      stats_.first_failure = request->page->path + ": " + validation.reason;
    }
  } else {
    stats_.response_times.push_back(Clock::now() - request->start_time);
    stats_.bytes += request->response.get_byte_count();
  }
  by_socket_.erase(request->socket.get());
  requests_.erase(request);
}

}  // namespace prws::webstone
