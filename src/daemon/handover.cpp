// The JSON in the environment variable is an interface between releases. Keys may be added, and
// must then be optional for the reader. Existing keys must not change.

#include "prws/daemon/handover.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "prws/os/process.hpp"

namespace prws::daemon {
namespace {

using Json = nlohmann::json;

constexpr const char* handover_variable = "PRWS_HANDOVER";
constexpr Duration startup_timeout = 60s;

Json encode_live_changes(const std::vector<config::LiveChange>& changes) {
  Json array = Json::array();
  for (const config::LiveChange& change : changes) {
    array.push_back({{"assignment",
                      {{"key", change.assignment.key},
                       {"values", change.assignment.values},
                       {"origin", change.assignment.origin},
                       {"directory", change.assignment.directory}}},
                     {"in_file", change.in_file}});
    if (!change.assignment.templates.empty()) {
      array.back()["assignment"]["templates"] = change.assignment.templates;
    }
  }
  return array;
}

std::vector<config::LiveChange> decode_live_changes(const Json& array) {
  std::vector<config::LiveChange> changes;
  for (const Json& item : array) {
    config::LiveChange& change = changes.emplace_back();
    const Json& assignment = item.at("assignment");
    assignment.at("key").get_to(change.assignment.key);
    assignment.at("values").get_to(change.assignment.values);
    change.assignment.templates = assignment.value("templates", std::vector<std::string>());
    assignment.at("origin").get_to(change.assignment.origin);
    assignment.at("directory").get_to(change.assignment.directory);
    item.at("in_file").get_to(change.in_file);
  }
  return changes;
}

os::Descriptor decode_descriptor(int fd) {
  return fd >= 0 ? os::adopt_descriptor(fd) : os::Descriptor();
}

ListenSockets decode_sockets(const Json& array, bool is_activated_by_default) {
  ListenSockets sockets;
  for (const Json& item : array) {
    sockets.push_back(
        {decode_descriptor(item.at("fd")),
         net::Address::parse(item.at("address").get<std::string>()).value_or(net::Address()),
         item.value("activated", is_activated_by_default)});
  }
  return sockets;
}

// Adds each descriptor that it encodes to `inherited_fds`.
Json encode_resources(const ProcessResources& resources, std::vector<int>& inherited_fds) {
  const auto encode_descriptor = [&](const os::Descriptor& descriptor) {
    return descriptor ? inherited_fds.emplace_back(descriptor.get()) : -1;
  };
  const auto encode_sockets = [&](const ListenSockets& sockets) {
    Json array = Json::array();
    for (const ListenSocket& listener : sockets) {
      array.push_back({{"fd", encode_descriptor(listener.socket)},
                       {"address", listener.address.to_string()},
                       {"activated", listener.is_activated}});
    }
    return array;
  };
  return {{"listeners", encode_sockets(resources.listeners)},
          {"activated", std::ranges::any_of(resources.listeners, &ListenSocket::is_activated)},
          {"metrics", encode_sockets(resources.metrics_listeners)},
          {"admin", encode_descriptor(resources.admin_socket)},
          {"admin_path", resources.admin_path},
          {"admin_setting", resources.admin_setting},
          {"pid_file", encode_descriptor(resources.pid_file.fd)},
          {"pid_path", resources.pid_file.path},
          {"shutdown_read", encode_descriptor(resources.shutdown_pipe.read_end)},
          {"shutdown_write", encode_descriptor(resources.shutdown_pipe.write_end)}};
}

ProcessResources decode_resources(const Json& json) {
  ProcessResources resources;
  resources.listeners = decode_sockets(json.at("listeners"), json.at("activated"));
  resources.metrics_listeners = decode_sockets(json.at("metrics"), false);
  resources.admin_socket = decode_descriptor(json.at("admin"));
  resources.admin_path = json.at("admin_path");
  resources.admin_setting = json.at("admin_setting");
  resources.pid_file = {json.at("pid_path"), decode_descriptor(json.at("pid_file"))};
  resources.shutdown_pipe = {decode_descriptor(json.value("shutdown_read", -1)),
                             decode_descriptor(json.value("shutdown_write", -1))};
  return resources;
}

}  // namespace

std::optional<Handover> Handover::read_from_environment() {
  const char* text = std::getenv(handover_variable);
  if (text == nullptr) return std::nullopt;
  const Json json = Json::parse(text);
  ::unsetenv(handover_variable);
  return Handover{decode_resources(json), decode_live_changes(json.at("live_changes")),
                  decode_descriptor(json.at("report"))};
}

pid_t Handover::start_successor(const std::string& program,
                                const std::vector<std::string>& arguments,
                                const ProcessResources& resources,
                                const std::vector<config::LiveChange>& live_changes) {
  os::Pipe status_pipe;
  std::vector<int> inherited_fds{status_pipe.write_end.get()};
  Json json = encode_resources(resources, inherited_fds);
  json["live_changes"] = encode_live_changes(live_changes);
  json["report"] = status_pipe.write_end.get();

  const pid_t child = os::spawn_process(
      program, arguments, fmt::format("{}={}", handover_variable, json.dump()), inherited_fds);
  status_pipe.write_end = {};
  if (!os::wait_for_input(status_pipe.read_end.get(), Clock::now() + startup_timeout)) {
    os::kill_and_reap(child);
    throw std::runtime_error(
        fmt::format("{} did not start within {}s", program, startup_timeout / 1s));
  }
  const std::string message =
      os::read_to_end(status_pipe.read_end.get(), "cannot read the new process's status");
  if (message == startup_success_message) return child;
  const std::string exit_reason = os::kill_and_reap(child);
  throw std::runtime_error(
      message.empty() ? fmt::format("{} terminated with {}", program, exit_reason) : message);
}

}  // namespace prws::daemon
