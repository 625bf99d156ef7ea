#include "prws/acme/order.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "prws/acme/error.hpp"
#include "prws/acme/x509_builder.hpp"

namespace prws::acme {
namespace {

constexpr Duration order_timeout = 5min;
constexpr Duration min_poll_interval = 200ms;
constexpr Duration max_poll_interval = 5s;

bool has_status(const Json& resource, std::string_view status) {
  return find_string(resource, "status") == status;
}

class OrderRunner {
 public:
  OrderRunner(const OrderRequest& request, const OrderContext& context)
      : request_(request), context_(context), client_(context.client) {}

  std::string obtain_certificate() {
    const Response created = client_.create_order(request_.host, request_.replaced_renewal_id);
    const std::string& order_url = created.location;
    Json order = parse_json_object(created.body);
    if (has_status(order, "pending")) {
      for (const Json& url : find_member(order, "authorizations"))
        complete_authorization(url.is_string() ? url.get<std::string>() : url.dump());
      order = poll_while_status("pending", order_url, client_.post_request(order_url));
    }
    require_order_status(order, "ready");

    const PrivateKey key = PrivateKey::generate();
    const Json payload{{"csr", encode_base64url(create_signing_request(key, request_.host))}};
    order = poll_while_status("processing", order_url,
                              client_.post_request(find_string(order, "finalize"), payload.dump()));
    require_order_status(order, "valid");
    return key.format_pem() + client_.post_request(find_string(order, "certificate")).body;
  }

 private:
  void complete_authorization(const std::string& url) {
    Response response = client_.post_request(url);
    Json authorization = parse_json_object(response.body);
    if (has_status(authorization, "pending")) {
      const Json& challenge = find_challenge(authorization);
      const ChallengeFile file(
          {request_.challenge_type, request_.host, find_string(challenge, "token")},
          client_.get_account_key(), context_.storage, context_.writer);
      if (has_status(challenge, "pending"))
        response.retry_time = client_.post_request(find_string(challenge, "url"), "{}").retry_time;
      authorization = poll_while_status("pending", url, std::move(response));
    }
    if (has_status(authorization, "valid")) return;
    throw Error(ErrorReason::validation,
                fmt::format("{} failed: {}", get_name(request_.challenge_type),
                            describe_problem(find_challenge_error(authorization))));
  }

  const Json& find_challenge(const Json& authorization) const {
    const std::string_view type = get_name(request_.challenge_type);
    for (const Json& challenge : find_member(authorization, "challenges")) {
      if (find_string(challenge, "type") == type) return challenge;
    }
    throw Error(ErrorReason::validation, fmt::format("the CA does not offer {}", type));
  }

  static Json find_challenge_error(const Json& authorization) {
    for (const Json& challenge : find_member(authorization, "challenges")) {
      if (challenge.contains("error")) return challenge["error"];
    }
    return nullptr;
  }

  // `response` has the last known state of the resource at `url`.
  Json poll_while_status(std::string_view status, const std::string& url, Response response) {
    for (Duration interval = min_poll_interval;;
         interval = std::min(2 * interval, max_poll_interval)) {
      Json resource = parse_json_object(response.body);
      if (!has_status(resource, status)) return resource;
      const Duration retry_after =
          std::max<std::time_t>(response.retry_time - os::get_calendar_time(), 0) * 1s;
      const Instant poll_time = Clock::now() + std::max(interval, retry_after);
      if (poll_time > deadline_) {
        throw Error(ErrorReason::protocol,
                    fmt::format("{} is still {}, and an order is limited to {}s", url, status,
                                order_timeout / 1s),
                    response.retry_time);
      }
      context_.cancellation.sleep_until(poll_time);
      response = client_.post_request(url);
    }
  }

  static void require_order_status(const Json& order, std::string_view expected_status) {
    if (has_status(order, expected_status)) return;
    throw Error(has_status(order, "invalid") ? ErrorReason::rejected : ErrorReason::protocol,
                fmt::format(R"(the order has the status "{}" instead of "{}": {})",
                            find_string(order, "status"), expected_status,
                            describe_problem(find_member(order, "error"))));
  }

  const OrderRequest& request_;
  const OrderContext& context_;
  Client& client_;
  const Instant deadline_ = Clock::now() + order_timeout;
};

}  // namespace

std::string run_order(const OrderRequest& request, const OrderContext& context) {
  return OrderRunner(request, context).obtain_certificate();
}

}  // namespace prws::acme
