#pragma once

#include <string>

#include "prws/acme/challenge.hpp"
#include "prws/acme/client.hpp"

namespace prws::acme {

struct OrderRequest {
  std::string host;
  ChallengeType challenge_type{};
  std::string replaced_renewal_id;  // of the current certificate, or empty
};

struct OrderContext {
  Client& client;  // with a registered account
  const Storage& storage;
  const StorageWriter& writer;
  Cancellation& cancellation;
};

// Runs one order (RFC 8555, section 7.4), and returns a new key and its chain in PEM. The chain has
// not been checked. Throws Error and Cancelled.
std::string run_order(const OrderRequest& request, const OrderContext& context);

}  // namespace prws::acme
