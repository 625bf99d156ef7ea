#pragma once

#include <string>
#include <vector>

#include "prws/config/settings.hpp"
#include "prws/os/descriptor.hpp"

namespace prws::daemon {

struct ListenSocket {
  os::Descriptor socket;
  net::Address address;       // as configured, so its port may be 0
  bool is_activated = false;  // passed by systemd; `address` is then the bound address
  bool is_tls = false;

  // systemd chooses the IP address of an activated socket, so only its port is compared.
  bool matches_any(const std::vector<net::Address>& addresses) const;
};

using ListenSockets = std::vector<ListenSocket>;

// These functions reuse a socket from `inherited` if it has the same address, and add a message to
// `warnings` for each address that they skip. They throw std::runtime_error.

// Opens `listen` and `tls.listen`. systemd's sockets replace all of `listen`, and those addresses
// of `tls.listen` that have the same port.
ListenSockets open_http_listeners(const config::Settings& settings, ListenSockets inherited,
                                  std::vector<std::string>& warnings);

ListenSockets open_metrics_listeners(const config::Settings& settings, ListenSockets inherited,
                                     std::vector<std::string>& warnings);

}  // namespace prws::daemon
