#include "prws/daemon/listeners.hpp"

#include <fmt/format.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <system_error>

#include "prws/net/socket.hpp"
#include "prws/os/process.hpp"

namespace prws::daemon {
namespace {

constexpr unsigned metrics_backlog = 128;

std::string describe_listen_error(const std::system_error& error) {
  switch (error.code().value()) {
    case EADDRINUSE:
      return "address already in use; stop the process that listens on it, or use another port";
    case EACCES:
      return "permission denied; a port below 1024 requires root or CAP_NET_BIND_SERVICE";
    case EADDRNOTAVAIL:
      return "the address is not assigned to any interface";
    case EAFNOSUPPORT:
      return "the kernel does not support this address family";
    default:
      return error.what();
  }
}

// A kernel without IPv6 fails with EAFNOSUPPORT. With the disable_ipv6 sysctl, ::1 does not exist.
// Only wildcard and loopback addresses are optional, and only if their setting also lists IPv4.
bool is_optional_ipv6_failure(const net::Address& address, int error,
                              const std::vector<net::Address>& addresses) {
  const bool is_loopback = address.ip == net::IpAddress::parse("::1");
  const bool is_unavailable = error == EAFNOSUPPORT || (is_loopback && error == EADDRNOTAVAIL);
  return is_unavailable && !address.ip.is_v4() && (is_loopback || address.ip.is_wildcard()) &&
         std::ranges::any_of(addresses, &net::IpAddress::is_v4, &net::Address::ip);
}

bool has_activated_socket(const ListenSockets& sockets, const net::Address& address) {
  return std::ranges::any_of(sockets, [&](const ListenSocket& listener) {
    return listener.is_activated && listener.matches_any({address});
  });
}

struct ListenerOpener {
  // Appends a socket for each address that systemd has not passed.
  void open_addresses(std::string_view key, const std::vector<net::Address>& addresses,
                      bool is_tls) {
    for (const net::Address& address : addresses) {
      if (has_activated_socket(sockets, address)) continue;
      try {
        os::Descriptor socket = reuse_or_bind(address);
        net::start_listening(socket.get(), backlog);
        sockets.push_back({.socket = std::move(socket), .address = address, .is_tls = is_tls});
      } catch (const std::system_error& error) {
        if (!is_optional_ipv6_failure(address, error.code().value(), addresses)) {
          throw std::runtime_error(fmt::format("cannot listen on {} ({}): {}", address.to_string(),
                                               key, describe_listen_error(error)));
        }
        warnings.push_back(fmt::format("IPv6 is not available: skipping {} ({}) and serving IPv4",
                                       address.to_string(), key));
      }
    }
  }

  os::Descriptor reuse_or_bind(const net::Address& address) {
    const auto match = std::ranges::find_if(inherited, [&](const ListenSocket& listener) {
      return listener.socket && listener.address == address;
    });
    return match != inherited.end() ? std::move(match->socket) : net::bind_socket(address);
  }

  ListenSockets& inherited;
  std::vector<std::string>& warnings;
  unsigned backlog;
  ListenSockets sockets = {};
};

// Returns the sockets from systemd, which after an upgrade are among `inherited`.
ListenSockets take_activated_sockets(ListenSockets& inherited) {
  ListenSockets sockets;
  for (ListenSocket& listener : inherited) {
    if (listener.is_activated) sockets.push_back(std::move(listener));
  }
  for (int i = 0, count = ::sd_listen_fds(1); i < count; ++i) {
    os::Descriptor socket = os::adopt_descriptor(SD_LISTEN_FDS_START + i);
    const auto address = net::get_local_address(socket.get());
    if (!address) {
      throw std::runtime_error(
          "systemd passed a socket that is not TCP; use ListenStream with a port");
    }
    sockets.push_back({.socket = std::move(socket), .address = *address, .is_activated = true});
  }
  return sockets;
}

}  // namespace

bool ListenSocket::matches_any(const std::vector<net::Address>& addresses) const {
  return std::ranges::any_of(addresses, [this](const net::Address& other) {
    return is_activated ? other.port == address.port : other == address;
  });
}

ListenSockets open_http_listeners(const config::Settings& settings, ListenSockets inherited,
                                  std::vector<std::string>& warnings) {
  ListenerOpener opener{inherited, warnings, settings.accept_backlog,
                        take_activated_sockets(inherited)};
  for (ListenSocket& listener : opener.sockets) {
    listener.is_tls = listener.matches_any(settings.tls_listen);
    net::start_listening(listener.socket.get(), settings.accept_backlog);
  }
  if (opener.sockets.empty()) {
    opener.open_addresses("listen", settings.listen, false);
  } else {
    for (const net::Address& address : settings.listen) {
      if (has_activated_socket(opener.sockets, address)) continue;
      warnings.push_back(
          fmt::format("skipping {} (listen): systemd's sockets replace this setting, and "
                      "none has that port",
                      address.to_string()));
    }
  }
  opener.open_addresses("tls.listen", settings.tls_listen, true);
  return std::move(opener.sockets);
}

ListenSockets open_metrics_listeners(const config::Settings& settings, ListenSockets inherited,
                                     std::vector<std::string>& warnings) {
  ListenerOpener opener{inherited, warnings, metrics_backlog};
  opener.open_addresses("metrics.listen", settings.metrics_listen, false);
  return std::move(opener.sockets);
}

}  // namespace prws::daemon
