#pragma once

#include "prws/admin/admin_server.hpp"
#include "prws/admin/control.hpp"

namespace prws::admin {

// Implements the admin socket's line protocol.
AdminServer::RequestHandler create_command_handler(Control& control);

// Serves /metrics, /live and /ready over HTTP. It is read-only.
AdminServer::RequestHandler create_metrics_handler(const Control& control);

}  // namespace prws::admin
