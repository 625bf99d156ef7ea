#include "prws/admin/top.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <thread>

#include "prws/admin/client.hpp"
#include "prws/os/epoll.hpp"
#include "prws/os/process.hpp"

namespace prws::admin {
namespace {

constexpr Duration refresh_interval = 500ms;
constexpr std::size_t max_snapshots = 4;  // rates are averaged over these

class Top {
 public:
  explicit Top(const std::string& socket) : path_(Client(socket).get_path()) {
    poller_.add(STDIN_FILENO, os::Epoll::level_triggered_input);
    poller_.add(signals_.get_fd(), os::Epoll::level_triggered_input);
  }

  void run() {
    const os::Terminal terminal;
    for (Instant next_refresh = Clock::now();;) {
      if (Clock::now() >= next_refresh) {
        fetch_snapshot();
        next_refresh = Clock::now() + refresh_interval;
      }
      draw();
      for (const auto [fd, events] : poller_.wait(next_refresh - Clock::now())) {
        if (fd == signals_.get_fd() ? signals_.read_signal() != SIGWINCH
                                    : !handle_keys(os::Terminal::read_keys())) {
          return;
        }
      }
    }
  }

 private:
  // Each command uses a new connection, so that the view follows an upgrade or a restart.
  std::optional<std::string> send_command(std::string_view line) {
    try {
      CommandResult result = Client(path_).send_command(line);
      if (result.ok) return std::move(result.text);
      view_.message = result.text.substr(0, result.text.find('\n'));
    } catch (const std::runtime_error& error) {
      view_.message = error.what();
      snapshots_.clear();
    }
    return std::nullopt;
  }

  void fetch_snapshot() {
    const auto text = send_command("--json sample");
    if (!text) return;
    view_.after = parse_snapshot(*text);
    if (snapshots_.empty() || snapshots_.back().pid != view_.after.pid ||
        snapshots_.back().uptime > view_.after.uptime) {
      snapshots_.clear();
      view_.message.clear();
    }
    snapshots_.push_back(view_.after);
    if (snapshots_.size() > max_snapshots) snapshots_.pop_front();
    view_.before = snapshots_.front();
  }

  void draw() const {
    std::string screen = "\x1b[H";
    for (const std::string& line : render_top(view_, os::Terminal::get_size())) {
      screen += "\x1b[2K" + line + "\x1b[m\n";
    }
    screen.pop_back();
    os::Terminal::write(screen + "\x1b[J");
  }

  // Returns false to quit. An arrow key ends in A or B.
  bool handle_keys(const std::string& keys) {
    const std::size_t stages = std::max<std::size_t>(view_.after.stages.size(), 1);
    for (const char key : keys) {
      if (key == 'A' || key == 'k') view_.selected = (view_.selected + stages - 1) % stages;
      if (key == 'B' || key == 'j') view_.selected = (view_.selected + 1) % stages;
      if (key == '+' || key == '=') add_threads(1);
      if (key == '-') add_threads(-1);
      if (key == 'a') set_threads("auto");
      if (key == '?') view_.shows_legend = !view_.shows_legend;
    }
    return !keys.empty() && keys.find('q') == std::string::npos;
  }

  void add_threads(int delta) {
    if (snapshots_.empty()) return;
    set_threads(
        std::to_string(static_cast<int>(view_.after.stages[view_.selected].threads) + delta));
  }

  void set_threads(std::string_view count) {
    if (snapshots_.empty()) return;
    const auto response = send_command(
        fmt::format("set stages.{}.threads {}", view_.after.stages[view_.selected].name, count));
    if (!response) return;
    fetch_snapshot();
    view_.message = response->substr(0, response->find('\n'));
  }

  std::string path_;
  os::SignalDescriptor signals_{SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  os::Epoll poller_;
  std::deque<StatsSnapshot> snapshots_;
  TopView view_;
};

}  // namespace

void run_top(const std::string& socket) { Top(socket).run(); }

}  // namespace prws::admin
