#include "prws/config/settings.hpp"

#include <algorithm>

#include "prws/os/machine.hpp"

namespace prws::config {
namespace {

template <class Number>
void replace_auto(Number& setting, std::uint64_t value) {
  if (setting == automatic) setting = static_cast<Number>(value);
}

}  // namespace

std::vector<net::Address> Settings::get_all_listeners() const {
  std::vector<net::Address> addresses = listen;
  addresses.insert(addresses.end(), tls_listen.begin(), tls_listen.end());
  return addresses;
}

std::string Settings::get_acme_storage_directory() const {
  return state_directory + (state_directory.ends_with('/') ? "acme" : "/acme");
}

std::string Settings::get_http_challenge_directory() const {
  return get_acme_storage_directory() + "/http-01";
}

Machine Machine::measure() {
  return {os::get_usable_cores(), os::get_usable_memory(), os::raise_descriptor_limit()};
}

void resolve_auto_values(Settings& settings, const Machine& machine) {
  for (std::size_t i = 0; i < stage_table.size(); ++i) {
    engine::ThreadPoolConfig& pool_config = settings.stages[i];
    if (pool_config.threads != automatic) continue;
    const int nice = pool_config.nice;
    pool_config =
        stage_table[i].sizing->get_pool_config(std::min(machine.cores, engine::max_threads));
    pool_config.nice = nice;
  }
  replace_auto(settings.blocks, std::max(256U, 128 * machine.cores));
  replace_auto(settings.client_burst, settings.client_rate);
  replace_auto(settings.cache_bytes, std::min<std::uint64_t>(512 << 20, machine.memory / 4));
  replace_auto(settings.response_cache_bytes,
               std::min<std::uint64_t>(256 << 20, machine.memory / 8));
  replace_auto(settings.connection_memory, std::min<std::uint64_t>(64 << 20, machine.memory / 8));
  settings.session_memory = machine.memory / 4;
  replace_auto(settings.cache_descriptors, std::min(4096U, machine.descriptors / 8));
  settings.cache_descriptors = std::min(settings.cache_descriptors, machine.descriptors / 2);

  // For pollers, io_uring, logs, file loads in progress, and connections that are being rejected.
  // A reload opens the logs again before it closes them.
  const auto log_descriptors = static_cast<unsigned>(2 * settings.site_access_logs.size());
  const unsigned reserved_descriptors = std::min(machine.descriptors / 4, 512 + 8 * machine.cores) +
                                        std::min(machine.descriptors / 5, log_descriptors);
  const unsigned available_descriptors =
      machine.descriptors - settings.cache_descriptors - reserved_descriptors;
  settings.max_sockets = available_descriptors;
  replace_auto(settings.max_connections, available_descriptors);
  settings.max_connections = std::min(settings.max_connections, available_descriptors);
}

}  // namespace prws::config
