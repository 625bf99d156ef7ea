// The minimal server: every response is built at start, and nothing is validated, logged or
// rechecked. What is left is the kernel's cost, which is what the race compares against.
//
//     floor ROOT PORT THREADS [gzip] [close] [public | private]

#include <fcntl.h>
#include <liburing.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <csignal>
#include <deque>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace {

constexpr int batch_size = 64;
constexpr std::size_t copy_limit = 32 << 10;  // larger bodies are sent with sendfile

struct Response {
  std::string bytes;
  int file = -1;
  off_t file_size = 0;
};

struct Connection {
  std::string_view unsent;
  std::string joined;  // the responses to pipelined requests
  const Response* response = nullptr;
  off_t offset = 0;
  bool watched = false;

  bool has_pending_output() const {
    return !unsent.empty() || (response && offset < response->file_size);
  }
};

std::deque<std::string> paths;
std::unordered_map<std::string_view, Response> responses;
bool close_after_response = false;

std::string compress_gzip(std::string& text) {
  z_stream stream{};
  deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY);
  std::string compressed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(compressed.data());
  stream.avail_out = compressed.size();
  deflate(&stream, Z_FINISH);
  compressed.resize(stream.total_out);
  deflateEnd(&stream);
  return compressed;
}

void load_responses(const std::filesystem::path& root, bool gzip, const char* extra_header) {
  const std::set<std::string> text_types{".html", ".css", ".js"};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (!entry.is_regular_file()) continue;
    std::string body(entry.file_size(), '\0');
    std::ifstream(entry.path()).read(body.data(), std::ssize(body));
    const bool should_compress = gzip && text_types.contains(entry.path().extension());
    if (should_compress) body = compress_gzip(body);

    Response& response =
        responses[paths.emplace_back(entry.path().string().substr(root.string().size()))];
    response.bytes =
        "HTTP/1.1 200 OK\r\nServer: floor\r\nDate: Sat, 02 Jan 2027 10:00:00 GMT\r\n"
        "Last-Modified: Sat, 02 Jan 2027 10:00:00 GMT\r\nETag: \"0123456789abcdef\"\r\n"
        "Content-Type: application/octet-stream\r\nAccept-Ranges: bytes\r\nContent-Length: " +
        std::to_string(body.size()) + (should_compress ? "\r\nContent-Encoding: gzip" : "") +
        (close_after_response ? "\r\nConnection: close" : "") + extra_header + "\r\n\r\n";
    if (should_compress || body.size() <= copy_limit) {
      response.bytes += body;
    } else {
      response.file = open(entry.path().c_str(), O_RDONLY);
      response.file_size = std::ssize(body);
    }
  }
}

class Worker {
 public:
  explicit Worker(int port) {
    const int on = 1;
    setsockopt(listener_, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    setsockopt(listener_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(listener_, IPPROTO_TCP, TCP_DEFER_ACCEPT, &on, sizeof on);
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    if (bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener_, 4096) != 0 ||
        io_uring_queue_init(batch_size, &ring_,
                            IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN) != 0) {
      std::abort();
    }
    watch(listener_, EPOLLIN);
  }

  [[noreturn]] void run() {
    for (std::array<epoll_event, batch_size> events;;) {
      const int count = epoll_wait(epoll_, events.data(), batch_size, -1);
      for (int i = 0; i < count; ++i) {
        const int fd = events[i].data.fd;
        if (fd == listener_) {
          accept_batch();
        } else if (connections_[fd].has_pending_output()) {
          send_remaining(fd);
        } else if (events[i].events & EPOLLIN) {
          ready_.push_back(fd);
        }
      }
      serve_ready();
    }
  }

 private:
  void watch(int fd, std::uint32_t interest) {
    epoll_event event{interest, {.fd = fd}};
    epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event);
  }

  void accept_batch() {
    for (int fd; ready_.size() < 25 && (fd = accept4(listener_, {}, {}, SOCK_NONBLOCK)) >= 0;) {
      ready_.push_back(fd);
    }
    serve_ready();
  }

  // Makes one socket call for each ready connection, all in one system call if there are several.
  void transfer_batch(bool sending) {
    for (std::size_t i = 0; i < ready_.size(); ++i) {
      const Connection& connection = connections_[ready_[i]];
      const bool more = sending && (close_after_response || connection.response->file_size > 0);
      const int flags = MSG_DONTWAIT | (more ? MSG_MORE : 0);
      const auto out = connection.unsent;
      if (ready_.size() == 1) {
        results_[0] = static_cast<int>(
            sending ? send(ready_[0], out.data(), out.size(), flags)
                    : recv(ready_[0], inputs_[0].data(), inputs_[0].size(), flags));
        if (results_[0] < 0) results_[0] = -errno;
        return;
      }
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      if (sending) {
        io_uring_prep_send(entry, ready_[i], out.data(), out.size(), flags);
      } else {
        io_uring_prep_recv(entry, ready_[i], inputs_[i].data(), inputs_[i].size(), flags);
      }
      entry->user_data = i;
    }
    if (ready_.empty()) return;
    io_uring_submit_and_wait(&ring_, ready_.size());
    for (io_uring_cqe* completion; io_uring_peek_cqe(&ring_, &completion) == 0;
         io_uring_cqe_seen(&ring_, completion)) {
      results_[completion->user_data] = completion->res;
    }
  }

  void serve_ready() {
    transfer_batch(false);
    std::size_t response_count = 0;
    for (std::size_t i = 0; i < ready_.size(); ++i) {
      if (results_[i] > 0) {
        prepare_responses(connections_[ready_[i]], {inputs_[i].data(), std::size_t(results_[i])});
        ready_[response_count++] = ready_[i];
      } else if (results_[i] == -EAGAIN) {
        watch_connection(ready_[i]);
      } else {
        close_connection(ready_[i]);
      }
    }
    ready_.resize(response_count);
    transfer_batch(true);
    for (std::size_t i = 0; i < ready_.size(); ++i) {
      connections_[ready_[i]].unsent.remove_prefix(std::max(results_[i], 0));
      send_remaining(ready_[i]);
    }
    ready_.clear();
  }

  static void prepare_responses(Connection& connection, std::string_view input) {
    connection.joined.clear();
    connection.offset = 0;
    do {
      const std::string_view target = input.substr(4, input.find(' ', 4) - 4);
      connection.response = &responses.at(target.substr(0, target.find('?')));
      input.remove_prefix(input.find("\r\n\r\n") + 4);
      if (!input.empty() || !connection.joined.empty()) {
        connection.joined += connection.response->bytes;
      }
    } while (!input.empty());
    connection.unsent = connection.joined.empty() ? connection.response->bytes : connection.joined;
  }

  void send_remaining(int fd) {
    Connection& connection = connections_[fd];
    while (connection.has_pending_output()) {
      const bool head = !connection.unsent.empty();
      const ssize_t sent = head ? send(fd, connection.unsent.data(), connection.unsent.size(), 0)
                                : sendfile(fd, connection.response->file, &connection.offset,
                                           connection.response->file_size - connection.offset);
      if (sent < 0) return errno == EAGAIN ? watch_connection(fd) : close_connection(fd);
      if (head) connection.unsent.remove_prefix(sent);
    }
    close_after_response ? close_connection(fd) : watch_connection(fd);
  }

  void watch_connection(int fd) {
    if (!std::exchange(connections_[fd].watched, true)) watch(fd, EPOLLIN | EPOLLOUT | EPOLLET);
  }

  void close_connection(int fd) {
    connections_[fd] = {};
    close(fd);
  }

  int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  int epoll_ = epoll_create1(0);
  io_uring ring_;
  std::vector<int> ready_;
  std::array<int, batch_size> results_;
  std::array<std::array<char, 2048>, batch_size> inputs_;
  std::vector<Connection> connections_{20'000};
};

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const std::set<std::string> flags(argv + 4, argv + argc);
  close_after_response = flags.contains("close");
  // The Date header is constant, so max-age must be long.
  const char* cache_control = "";
  if (flags.contains("public")) cache_control = "\r\nCache-Control: public, max-age=2000000000";
  if (flags.contains("private")) cache_control = "\r\nCache-Control: private";
  load_responses(argv[1], flags.contains("gzip"), cache_control);
  std::vector<std::jthread> threads;
  for (int i = 0; i < std::stoi(argv[3]); ++i) {
    threads.emplace_back([port = std::stoi(argv[2])] { Worker(port).run(); });
  }
}
