// Each line of the input is a response header.

#include "prws/http/freshness.hpp"

#include "fuzz.hpp"

void prws::test::fuzz(std::string_view input) {
  std::vector<http::Header> headers;
  while (!input.empty()) {
    std::string_view value = util::take_until(input, '\n');
    const std::string_view name = util::take_until(value, ':');
    headers.push_back({name, util::trim_whitespace(value)});
  }
  const auto evaluate_headers = [&](bool has_credentials) {
    return http::evaluate_cacheability(http::Status::ok, headers, {has_credentials},
                                       {Instant(1s), Instant(2s), 1'800'000'000});
  };
  const http::Cacheability result = evaluate_headers(false);
  require(result.freshness.lifetime >= 0s && result.freshness.lifetime <= http::max_delta_seconds,
          "the lifetime is within its range");
  require(!result.freshness.is_usable({}, Instant(2s) + result.freshness.lifetime),
          "a response is stale after its lifetime");
  require(evaluate_headers(true).is_storable() == (result.is_storable() && result.is_public),
          "only a public response to a request with credentials is stored");
  headers.push_back({"Cache-Control", "private"});
  require(!evaluate_headers(false).is_storable(), "no other header overrides `private`");
}
