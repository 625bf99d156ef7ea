#pragma once

#include <list>
#include <random>
#include <unordered_map>

#include "prws/net/address.hpp"
#include "prws/os/epoll.hpp"
#include "prws/webstone/file_list.hpp"
#include "prws/webstone/response_reader.hpp"

namespace prws::webstone {

// Generates one thread's part of the load. Each request uses its own connection. A request that is
// in progress at the end of a step continues in the next step.
class LoadGenerator {
 public:
  LoadGenerator(net::Address server, const FileList& pages, Duration timeout, unsigned seed);

  // With zero load, returns as soon as no request is in progress.
  RequestStats run(Load load, Instant step_end);

 private:
  struct Request {
    os::Descriptor socket;
    const Page* page = nullptr;
    Instant start_time;
    std::string unsent;
    ResponseReader response = {};
  };
  using RequestIterator = std::list<Request>::iterator;

  void start_request(Instant now);
  void process_events(RequestIterator request, os::Events events);
  void finish_request(RequestIterator request, const ResponseReader::Validation& validation);

  const net::Address server_;
  const FileList& pages_;
  const Duration timeout_;
  std::mt19937 random_;
  std::discrete_distribution<std::size_t> page_distribution_;
  os::Epoll epoll_;
  std::list<Request> requests_;  // oldest first
  std::unordered_map<int, RequestIterator> by_socket_;
  RequestStats stats_;
};

}  // namespace prws::webstone
