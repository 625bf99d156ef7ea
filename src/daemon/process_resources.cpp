#include "prws/daemon/process_resources.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "prws/admin/client.hpp"
#include "prws/net/unix_socket.hpp"
#include "prws/os/process.hpp"

namespace prws::daemon {
namespace {

void open_admin_socket(ProcessResources& resources) {
  if (resources.admin_setting != "auto") {
    resources.admin_path = resources.admin_setting;
    resources.admin_socket = net::listen_unix(resources.admin_path);
    if (!resources.admin_socket) {
      throw std::runtime_error(
          fmt::format("another server listens on {} (admin.socket)", resources.admin_path));
    }
    return;
  }
  try {
    const std::string directory = admin::create_runtime_directory();
    for (int number = 1; !resources.admin_socket; ++number) {
      resources.admin_path = number == 1 ? directory + "/admin.sock"
                                         : fmt::format("{}/admin-{}.sock", directory, number);
      resources.admin_socket = net::listen_unix(resources.admin_path);
    }
  } catch (const std::runtime_error& error) {  // a read-only container can still serve
    resources.warnings.push_back(
        fmt::format("no admin socket: {}; set admin.socket to a writable path", error.what()));
  }
}

}  // namespace

UnlinkGuard::~UnlinkGuard() {
  for (const std::string& path : paths) ::unlink(path.c_str());
}

ProcessResources ProcessResources::acquire(const config::Settings& settings, bool as_daemon,
                                           ProcessResources inherited) {
  ProcessResources resources;
  resources.shutdown_pipe = std::move(inherited.shutdown_pipe);

  std::string pid_path = settings.pid_file;
  if (pid_path == "auto") {
    pid_path = inherited.pid_file.fd || !as_daemon
                   ? inherited.pid_file.path
                   : admin::create_runtime_directory() + "/prws.pid";
  }
  if (pid_path == inherited.pid_file.path) {
    resources.pid_file = std::move(inherited.pid_file);
  } else if (!pid_path.empty()) {
    resources.pid_file = os::PidFile::lock(pid_path);
    resources.unlink_guard.paths.push_back(pid_path);
  }

  resources.listeners =
      open_http_listeners(settings, std::move(inherited.listeners), resources.warnings);
  resources.metrics_listeners =
      open_metrics_listeners(settings, std::move(inherited.metrics_listeners), resources.warnings);

  resources.admin_setting = settings.admin_socket;
  if (inherited.admin_socket && inherited.admin_setting == resources.admin_setting) {
    resources.admin_socket = std::move(inherited.admin_socket);
    resources.admin_path = inherited.admin_path;
  } else if (!resources.admin_setting.empty()) {
    open_admin_socket(resources);
    if (resources.admin_socket) resources.unlink_guard.paths.push_back(resources.admin_path);
    if (resources.admin_socket && !settings.user.empty() && ::geteuid() == 0) {
      const os::User user = os::User::find_by_name(settings.user);
      os::check_syscall(::lchown(resources.admin_path.c_str(), user.id, user.group),
                        resources.admin_path);
    }
  }
  return resources;
}

void ProcessResources::remove_runtime_files() {
  if (admin_socket) ::unlink(admin_path.c_str());
  pid_file.remove();
  *this = {};
}

}  // namespace prws::daemon
