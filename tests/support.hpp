#pragma once

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "prws/config/builder.hpp"
#include "prws/http/date.hpp"
#include "prws/net/socket.hpp"
#include "prws/stages/pipeline.hpp"

// Real files and sockets, for the tests and the microbenchmarks.
namespace prws::test {

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string pattern = std::filesystem::temp_directory_path() / "prws-XXXXXX";
    path = std::filesystem::canonical(::mkdtemp(pattern.data()));
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() { std::filesystem::remove_all(path); }

  void write_file(const std::string& name, std::string_view content) const {
    std::filesystem::create_directories((path / name).parent_path());
    std::ofstream(path / name) << content;
  }

  std::filesystem::path path;
};

using OptionValues = std::vector<std::pair<std::string, std::string>>;

constexpr config::Machine machine{.cores = 2, .memory = 4ULL << 30, .descriptors = 4096};

inline config::Settings build_settings(const std::string& root, const OptionValues& options = {}) {
  config::Assignments assignments{config::make_assignment("root", root, "test")};
  for (const auto& [key, value] : options) {
    assignments.push_back(config::make_assignment(key, value, "test"));
  }
  return config::build(assignments, machine);
}

inline std::string build_request(const std::string& target, const std::string& headers = "") {
  return "GET " + target + " HTTP/1.1\r\nHost: localhost\r\n" + headers + "\r\n";
}

// Replaces the value of each Date header with a constant.
inline std::string normalize_dates(std::string output) {
  constexpr std::string_view name = "\r\nDate: ";
  for (std::size_t offset = 0; (offset = output.find(name, offset)) != output.npos; ++offset) {
    output.replace(offset + name.size(), http::DateText(0).view().size(), http::DateText(0).view());
  }
  return output;
}

constexpr const char* browser_headers =
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0\r\n"
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8\r\n"
    "Accept-Language: en-US,en;q=0.5\r\nAccept-Encoding: gzip, deflate, br, zstd\r\n"
    "Referer: https://docs.example/library/index.html\r\nCookie: theme=dark\r\n"
    "Sec-Fetch-Dest: document\r\nSec-Fetch-Mode: navigate\r\nSec-Fetch-Site: same-origin\r\n";

class Client {
 public:
  explicit Client(std::uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    os::check_syscall(
        ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "connect");
  }

  void send(std::string_view bytes) const { os::write_all(socket.get(), bytes); }

  // Up to and including `delimiter`, or to the end of the input.
  std::string receive_until(std::string_view delimiter) {
    std::array<char, 1 << 16> buffer;
    while (delimiter.empty() || input_.find(delimiter) == std::string::npos) {
      const ssize_t size = ::read(socket.get(), buffer.data(), buffer.size());
      if (size <= 0) return std::exchange(input_, {});
      input_.append(buffer.data(), static_cast<std::size_t>(size));
    }
    std::string received = input_.substr(0, input_.find(delimiter) + delimiter.size());
    input_.erase(0, received.size());
    return received;
  }

  os::Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};

 private:
  std::string input_;
};

struct Port {
  Port() {
    std::signal(SIGPIPE, SIG_IGN);
    net::start_listening(socket.get(), 512);
  }
  std::uint16_t get_number() const {
    return net::get_local_address(socket.get()).value_or(net::Address()).port;
  }

  os::Descriptor socket =
      net::bind_socket(net::Address::parse("127.0.0.1:0").value_or(net::Address()));
};

// A whole pipeline in this process, serving /hello.txt.
struct RunningServer {
  explicit RunningServer(const OptionValues& options = {})
      : pipeline(build_settings(root.path, options), machine, {{port.socket.get()}}, access_log) {
    access_log.switch_to(telemetry::LogFile::open("/dev/null"));
    root.write_file("hello.txt", "hello\n");
  }

  TemporaryDirectory root;
  Port port;
  telemetry::LogFile access_log{"prws-log-0", 8 << 20};
  stages::Pipeline pipeline;
};

// No timeout: a lost wake-up must hang the test, not be hidden by it.
inline void spin_until(auto condition) {
  while (!condition()) std::this_thread::yield();
}

}  // namespace prws::test
