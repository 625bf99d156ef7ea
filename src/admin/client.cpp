#include "prws/admin/client.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <set>

#include "prws/net/socket.hpp"
#include "prws/net/unix_socket.hpp"
#include "prws/os/file.hpp"
#include "prws/os/process.hpp"

namespace prws::admin {
namespace {

namespace fs = std::filesystem;

constexpr const char* system_directory = "/run/prws";

std::string get_temporary_directory() { return fmt::format("/tmp/prws-{}", ::geteuid()); }

// systemd sets RUNTIME_DIRECTORY for a service. Root uses the same directory with or without a
// login session.
std::string get_runtime_directory() {
  if (const char* configured = std::getenv("RUNTIME_DIRECTORY")) return configured;
  if (::geteuid() == 0) return system_directory;
  const char* session = std::getenv("XDG_RUNTIME_DIR");
  return session != nullptr && ::access(session, W_OK) == 0 ? fmt::format("{}/prws", session)
                                                            : get_temporary_directory();
}

// Another user could have created a directory with this name in /tmp.
bool is_trusted_directory(const std::string& directory) {
  const auto info = os::stat_file_at(AT_FDCWD, directory);
  return info && info->is_directory() && (info->mode & (S_IWGRP | S_IWOTH)) == 0 &&
         (info->owner == ::geteuid() || directory == system_directory);
}

}  // namespace

std::string create_runtime_directory() {
  std::string directory = get_runtime_directory();
  if (::mkdir(directory.c_str(), 0755) != 0 && errno != EEXIST) {
    os::check_syscall(-1, "cannot create " + directory);
  }
  if (!is_trusted_directory(directory)) {
    throw std::runtime_error(directory + " must be a directory that only this user can write to");
  }
  return directory;
}

std::vector<std::string> find_admin_sockets() {
  std::set<std::string> directories{get_runtime_directory()};
  if (std::getenv("RUNTIME_DIRECTORY") == nullptr) {
    directories.insert({get_temporary_directory(), system_directory});
  }
  std::vector<std::string> sockets;
  for (const std::string& directory : directories) {
    if (!is_trusted_directory(directory)) continue;
    std::error_code ignored;
    for (const fs::path& path : fs::directory_iterator(directory, ignored)) {
      if (path.extension() == ".sock" && net::connect_unix(path)) sockets.push_back(path);
    }
  }
  std::ranges::sort(sockets);
  return sockets;
}

Client::Client(std::string path) : path_(std::move(path)) {
  if (path_.empty()) {
    const std::vector<std::string> sockets = find_admin_sockets();
    if (sockets.empty()) {
      throw std::runtime_error(fmt::format(
          "no running server found in {}; if it runs as another user, use sudo, or pass "
          "its socket with --admin",
          get_runtime_directory()));
    }
    if (sockets.size() > 1) {
      throw std::runtime_error(fmt::format("several servers are running; choose one:\n  --admin {}",
                                           fmt::join(sockets, "\n  --admin ")));
    }
    path_ = sockets[0];
  }
  socket_ = net::connect_unix(path_);
  os::check_syscall(socket_.get(), "cannot connect to " + path_);
}

CommandResult Client::send_command(std::string_view line, Duration timeout) {
  if (line.find('\n') != line.npos)
    throw std::runtime_error("a command cannot contain a line break");
  os::write_all(socket_.get(), fmt::format("{}\n", line));
  while (input_.find('\n') == std::string::npos) read_more(timeout);
  const bool ok = input_.starts_with("ok ");
  if (!ok && !input_.starts_with("error ")) {
    throw std::runtime_error(path_ + " is not an admin socket of prws");
  }
  const std::size_t size = std::stoul(input_.substr(input_.find(' ')));
  input_.erase(0, input_.find('\n') + 1);
  while (input_.size() < size) read_more(timeout);
  CommandResult result{ok, input_.substr(0, size)};
  input_.erase(0, size);
  return result;
}

void Client::read_more(Duration timeout) {
  if (!os::wait_for_input(socket_.get(), Clock::now() + timeout)) {
    throw std::runtime_error(fmt::format("no response from {} after {}s", path_, timeout / 1s));
  }
  std::array<char, 16 << 10> buffer;
  const ssize_t size = net::receive_bytes(socket_.get(), buffer);
  if (size <= 0) throw std::runtime_error("the server closed the connection");
  input_.append(buffer.data(), static_cast<std::size_t>(size));
}

void Client::wait_for_exit() { os::wait_for_input(socket_.get(), Instant::max()); }

}  // namespace prws::admin
