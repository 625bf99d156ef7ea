#include "prws/acme/client.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "prws/acme/error.hpp"
#include "prws/acme/jws.hpp"
#include "prws/telemetry/error_log.hpp"

namespace prws::acme {
namespace {

constexpr unsigned max_nonce_retry_count = 20;

std::string get_problem_type(const Json& problem) {
  constexpr std::string_view prefix = "urn:ietf:params:acme:error:";
  const std::string type = find_string(problem, "type");
  return type.starts_with(prefix) ? type.substr(prefix.size()) : type;
}

Response require_success(Response response, std::string_view method, const std::string& url) {
  if (response.is_success()) return response;
  const Json problem = parse_json_object(response.body);
  const bool is_rate_limit = response.status == 429 || get_problem_type(problem) == "rateLimited";
  throw Error(
      is_rate_limit ? ErrorReason::rate_limit : ErrorReason::rejected,
      fmt::format("{} {}: status {}: {}", method, url, response.status, describe_problem(problem)),
      response.retry_time);
}

}  // namespace

std::string describe_problem(const Json& problem) {
  const std::string type = get_problem_type(problem);
  if (type.empty()) return "the CA gave no reason";
  return fmt::format("{} ({})", find_string(problem, "detail"), type);
}

Client::Client(const config::AcmeSettings& settings, Cancellation& cancellation)
    : https_client_(settings.ca_file, cancellation), email_(settings.email) {
  const Json directory = parse_json_object(fetch_resource("GET", settings.directory).body);
  new_nonce_url_ = find_string(directory, "newNonce");
  new_account_url_ = find_string(directory, "newAccount");
  new_order_url_ = find_string(directory, "newOrder");
  renewal_info_url_ = find_string(directory, "renewalInfo");
  if (new_nonce_url_.empty() || new_account_url_.empty() || new_order_url_.empty()) {
    throw Error(ErrorReason::protocol,
                fmt::format("{} is not an ACME directory (acme.directory)", settings.directory));
  }
}

Response Client::fetch_resource(std::string_view method, const std::string& url) {
  return require_success(https_client_.send_request(method, url), method, url);
}

Response Client::post_request(const std::string& url, const std::string& payload) {
  for (unsigned retry_count = 0;; ++retry_count) {
    if (nonce_.empty()) nonce_ = fetch_resource("HEAD", new_nonce_url_).nonce;
    if (nonce_.empty()) {
      throw Error(ErrorReason::protocol,
                  fmt::format("HEAD {}: the response has no Replay-Nonce", new_nonce_url_));
    }
    const std::string body =
        sign_request(get_account_key(), {url, std::exchange(nonce_, {}), account_url_}, payload);
    Response response = https_client_.send_request("POST", url, body);
    nonce_ = response.nonce;
    const bool has_bad_nonce =
        !response.is_success() && get_problem_type(parse_json_object(response.body)) == "badNonce";
    if (!has_bad_nonce || retry_count == max_nonce_retry_count)
      return require_success(std::move(response), "POST", url);
  }
}

// The account's URL is not stored, so an account that the CA has lost is created again.
void Client::register_account(PrivateKey key) {
  if (!account_url_.empty() && key.format_jwk() == get_account_key().format_jwk()) return;
  account_key_ = std::move(key);
  account_url_.clear();
  Json payload{{"termsOfServiceAgreed", true}};
  if (!email_.empty()) payload["contact"].push_back(fmt::format("mailto:{}", email_));
  const Response account = post_request(new_account_url_, payload.dump());
  if (account.location.empty()) {
    throw Error(ErrorReason::protocol,
                fmt::format("POST {}: the response has no Location", new_account_url_));
  }
  account_url_ = account.location;
  if (!email_.empty()) update_contact(account, payload["contact"]);
}

// For an existing account, the CA ignores the contact in a newAccount request.
void Client::update_contact(const Response& account, const Json& contact) {
  if (account.status == 201 || find_member(parse_json_object(account.body), "contact") == contact)
    return;
  try {
    post_request(account_url_, Json{{"contact", contact}}.dump());
  } catch (const Error& error) {  // the account can still order certificates
    telemetry::log(telemetry::Level::warning, "ACME: cannot set the contact (acme.email): {}",
                   error.what());
  }
}

Response Client::create_order(const std::string& host, const std::string& replaced_renewal_id) {
  Json payload;
  payload["identifiers"].push_back(Json{{"type", "dns"}, {"value", host}});
  if (supports_renewal_info() && !replaced_renewal_id.empty()) {
    payload["replaces"] = replaced_renewal_id;
    try {
      return post_request(new_order_url_, payload.dump());
    } catch (const Error& error) {
      // The certificate may have a replacement already, or belong to another account.
      if (error.reason != ErrorReason::rejected || error.retry_time != 0) throw;
    }
    payload.erase("replaces");
  }
  return post_request(new_order_url_, payload.dump());
}

Response Client::fetch_renewal_info(const std::string& renewal_id) {
  return fetch_resource(
      "GET", fmt::format("{}{}{}", renewal_info_url_, renewal_info_url_.ends_with('/') ? "" : "/",
                         renewal_id));
}

}  // namespace prws::acme
