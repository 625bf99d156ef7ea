#pragma once

#include <optional>
#include <string>

#include "prws/acme/encoding.hpp"
#include "prws/acme/https_client.hpp"
#include "prws/acme/private_key.hpp"

namespace prws::acme {

// Formats a problem document (RFC 8555, section 6.7) as "detail (type)".
std::string describe_problem(const Json& problem);

// The requests of RFC 8555 and RFC 9773 to one CA: its directory, nonces and account. The methods
// block, and throw Error and Cancelled.
class Client {
 public:
  // Fetches the directory. Throws std::runtime_error and Cancelled.
  Client(const config::AcmeSettings& settings, Cancellation& cancellation);

  // Finds or creates the account of `key`. It must precede the methods that use the account.
  void register_account(PrivateKey key);

  // These use the account. An empty `payload` is a POST-as-GET.
  Response post_request(const std::string& url, const std::string& payload = {});
  Response create_order(const std::string& host, const std::string& replaced_renewal_id);
  const PrivateKey& get_account_key() const { return account_key_.value(); }

  bool supports_renewal_info() const { return !renewal_info_url_.empty(); }
  Response fetch_renewal_info(const std::string& renewal_id);

 private:
  Response fetch_resource(std::string_view method, const std::string& url);
  void update_contact(const Response& account, const Json& contact);

  HttpsClient https_client_;
  const std::string email_;
  std::string new_nonce_url_;
  std::string new_account_url_;
  std::string new_order_url_;
  std::string renewal_info_url_;
  std::string nonce_;  // unused, or empty
  std::optional<PrivateKey> account_key_;
  std::string account_url_;
};

}  // namespace prws::acme
