#pragma once

#include <functional>

#include "prws/net/address.hpp"
#include "prws/webstone/file_list.hpp"
#include "prws/webstone/results.hpp"

namespace prws::webstone {

struct Sweep {
  net::Address server;
  std::string host;  // from the URL, with the port
  FileList pages;
  std::vector<Load> steps;
  Duration step_time{};
  Duration warm_up{};
  Duration timeout{};
  unsigned threads = 1;
  unsigned seed = 1;
  unsigned idle = 0;
  unsigned unfinished = 0;

  // Calls `on_progress` several times a second, and `on_result` after each step. Returns the
  // statistics of the requests that finished after the last step. Throws std::runtime_error if it
  // cannot start.
  RequestStats run(const std::function<void(std::string_view)>& on_progress,
                   const std::function<void(Result&)>& on_result) const;
};

}  // namespace prws::webstone
