#pragma once

#include "prws/codec/client_codec.hpp"
#include "prws/files/resource.hpp"
#include "prws/http/stream.hpp"
#include "prws/routing/virtual_host.hpp"

// From a client's request to the request that an upstream gets.
namespace prws::handlers {

// Why no upstream may get this request's target, or empty.
std::string_view diagnose_forwarded_target(http::Stream& stream, const routing::VirtualHost& site,
                                           const routing::Policy& policy);

// The client connection that a request came on.
struct RequestOrigin {
  int socket = -1;
  net::IpAddress peer;
  bool is_trusted_proxy = false;
  std::optional<net::IpAddress> server_address = {};  // if it is empty, `socket` is asked

  net::IpAddress get_server_address() const;
};

// All but the framing of the body. `script` is null unless the upstream is PHP. The result is valid
// until this thread's next call, and is empty if the request's Connection header is too long.
std::optional<codec::ClientRequest> build_forwarded_request(http::Stream& stream,
                                                            const routing::Policy& policy,
                                                            const files::PhpScript* script,
                                                            const RequestOrigin& origin);

}  // namespace prws::handlers
