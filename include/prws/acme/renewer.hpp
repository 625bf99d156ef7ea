#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "prws/acme/challenge.hpp"
#include "prws/acme/client.hpp"
#include "prws/acme/host_state.hpp"

namespace prws::acme {

// Does whatever is due for a host: adopting another node's certificate, fetching the renewal window
// or ordering a certificate. It blocks, so only the ACME thread uses it.
class Renewer {
 public:
  struct Options {
    const config::AcmeSettings& settings;
    const Storage& storage;
    Cancellation& cancellation;
    std::vector<ChallengeType> challenge_types;  // in order of preference; not empty

    // Is called with each change that must be visible before `update_host` returns.
    std::function<void(const HostState&)> publish_state;
  };

  explicit Renewer(Options options) : options_(std::move(options)) {}

  // Returns the delay until the next call for this host. Throws Cancelled.
  Duration update_host(HostState& state);

 private:
  bool run_due_steps(HostState& state);
  void fetch_renewal_window(HostState& state);
  void attempt_issuance(HostState& state, const StorageWriter& writer);
  std::shared_ptr<const Certificate> order_certificate(const HostState& state,
                                                       const StorageWriter& writer);
  std::string run_orders(const HostState& state, const StorageWriter& writer);
  PrivateKey load_or_create_account_key(const StorageWriter& writer) const;
  void write_record(const std::string& host, const AttemptRecord& record,
                    const StorageWriter& writer) const;
  Client& get_client();

  const Options options_;
  std::optional<Client> client_;  // is created on demand, since the system's CA bundle is large
};

}  // namespace prws::acme
