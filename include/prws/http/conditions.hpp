#pragma once

#include <ctime>
#include <string>

#include "prws/http/request_head.hpp"
#include "prws/http/status.hpp"

namespace prws::http {

struct Validators {
  std::string etag;  // with its quotes, and without W/
  std::string
      last_modified;  // empty if the file's time is pinned, and so says nothing about its content
  std::time_t modified = 0;
  bool is_weak = false;
};

// RFC 9110 13.2.2, for GET and HEAD: `ok`, `not_modified` or `precondition_failed`.
Status check_preconditions(const RequestHead& request, const Validators& validators);

// True if the request has a Range, and its If-Range is absent or matches.
bool should_apply_range(const RequestHead& request, const Validators& validators, std::time_t now);

}  // namespace prws::http
