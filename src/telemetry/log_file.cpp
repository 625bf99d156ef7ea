#include "prws/telemetry/log_file.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "prws/os/log_destination.hpp"
#include "prws/os/machine.hpp"
#include "prws/os/thread.hpp"
#include "prws/telemetry/counters.hpp"
#include "prws/telemetry/error_log.hpp"
#include "prws/telemetry/log_buffer.hpp"
#include "prws/telemetry/per_thread.hpp"
#include "prws/util/text.hpp"

namespace prws::telemetry {
namespace {

// In a buffer, this byte and the id precede each line for an extra destination.
constexpr char destination_marker = 1;

constexpr Duration flush_delay = 20ms;
constexpr Duration exit_flush_timeout = 2s;

// Like os::write_all, but also waits for an inherited descriptor that is non-blocking.
std::string_view write_blocking(int fd, std::string_view bytes) {
  bytes = os::write_all(fd, bytes);
  while (!bytes.empty() && errno == EAGAIN) {
    pollfd entry{fd, POLLOUT, 0};
    ::poll(&entry, 1, -1);
    bytes = os::write_all(fd, bytes);
  }
  return bytes;
}

// A thread's buffer stays in its thread-local storage until the thread exits, which may be after
// the log is destroyed. So it shares ownership of the budget.
struct BudgetedLogBuffer {
  BudgetedLogBuffer(std::size_t max_size, const std::shared_ptr<util::MemoryBudget>& shared_budget)
      : budget(shared_budget), buffer(max_size, budget.get()) {}

  std::shared_ptr<util::MemoryBudget> budget;
  ThreadLogBuffer buffer;
};

}  // namespace

struct LogFile::Destination {
  std::string path;
  os::Descriptor fd;
  std::string partial_line;  // the unwritten end of a line that a failed write split
};

class LogFile::Writer {
 public:
  explicit Writer(std::size_t max_buffer_size)
      : max_buffer_size_(max_buffer_size), ordered_buffer_(max_buffer_size, budget_.get()) {
    budget_->set_limit(os::get_usable_memory() / 16);
  }

  // A blocked writer thread cannot report dropped lines, so the appender does.
  void append(std::string_view line) {
    const bool is_appended = try_append(line);
    if (!is_appended) {
      count(Counter::log_lines_dropped);
      log_rate_limited(log_limiter_,
                       "access log buffer is full (log.buffer = {} bytes for each thread, {} in "
                       "total): log lines were dropped",
                       max_buffer_size_, budget_->get_limit());
    }
    notify_writer();
  }

  void append_in_order(std::string_view line) {
    const std::lock_guard lock(mutex_);
    if (!ordered_buffer_.try_append(line)) count(Counter::log_lines_dropped);
    notify_writer();
  }

  void switch_to(std::shared_ptr<Destination> destination) {
    const std::lock_guard lock(mutex_);
    destination_ = std::move(destination);
    notify_writer();
  }

  // A file that is no longer named stays open until the next call, for the responses in progress.
  void set_extra_destinations(Destinations destinations) {
    auto all = std::make_shared<Destinations>(destinations);
    const std::lock_guard lock(mutex_);
    all->merge(std::exchange(named_destinations_, std::move(destinations)));
    extra_destinations_ = std::move(all);
  }

  void run() {
    for (bool is_last_flush = false; !is_last_flush;) {
      while (has_pending_lines_ == 0) os::futex_wait(has_pending_lines_, 0);
      os::futex_wait(state_, running, Clock::now() + flush_delay);
      has_pending_lines_ = 0;
      is_last_flush = state_ != running;
      flush_buffers();
    }
    state_ = stopped;
    os::futex_wake(state_);
  }

  // Returns false if the thread is blocked in a write.
  bool stop() {
    state_ = stopping;
    notify_writer();
    os::futex_wake(state_);
    for (std::uint64_t previous_count = ~flush_count_; state_ != stopped;) {
      if (std::exchange(previous_count, flush_count_) == previous_count) return false;
      os::futex_wait(state_, stopping, Clock::now() + exit_flush_timeout);
    }
    return true;
  }

 private:
  enum State : std::uint32_t { running, stopping, stopped };

  bool try_append(std::string_view line) try {
    return thread_buffers_.get_local(max_buffer_size_, budget_).buffer.try_append(line);
  } catch (const std::bad_alloc&) {
    return false;
  }

  void notify_writer() {
    if (has_pending_lines_ == 0 && has_pending_lines_.exchange(1) == 0) {
      os::futex_wake(has_pending_lines_);
    }
  }

  void flush_buffers() {
    flush_buffer(ordered_buffer_);
    thread_buffers_.for_each([&](BudgetedLogBuffer& entry) { flush_buffer(entry.buffer); });
  }

  void flush_buffer(ThreadLogBuffer& thread_buffer) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Destination> destination = destination_;
    const std::shared_ptr<const Destinations> extras = extra_destinations_;
    lock.unlock();
    LogBuffer* buffer = destination || !extras->empty() ? thread_buffer.try_swap() : nullptr;
    if (buffer == nullptr) return;
    const std::string_view lines = buffer->get_lines();
    if (destination && lines.find(destination_marker) == lines.npos) {
      write_lines(*destination, lines);
    } else {
      distribute_lines(lines, destination.get(), *extras);
    }
    buffer->clear();
  }

  // One write for each file, and for each megabyte. A line whose file has been closed goes to the
  // main one.
  void distribute_lines(std::string_view lines, Destination* main_destination,
                        const Destinations& extras) {
    constexpr std::size_t max_batch_size = 1 << 20;
    while (!lines.empty()) {
      std::map<Destination*, std::string> batches;
      for (const std::size_t start_size = lines.size();
           !lines.empty() && start_size - lines.size() < max_batch_size;) {
        Destination* destination = main_destination;
        if (std::uint64_t id = 0; lines.front() == destination_marker) {
          std::memcpy(&id, lines.data() + 1, sizeof id);
          lines.remove_prefix(1 + sizeof id);
          if (const auto found = extras.find(id); found != extras.end())
            destination = found->second.get();
        }
        batches[destination].append(util::take_until(lines, '\n')).push_back('\n');
      }
      for (const auto& [destination, batch] : batches) {
        destination != nullptr ? write_lines(*destination, batch)
                               : count(Counter::log_lines_dropped, std::ranges::count(batch, '\n'));
      }
    }
  }

  void write_lines(Destination& destination, std::string_view lines) {
    if (lines.empty()) return;
    ++flush_count_;
    const int fd = destination.fd.get();
    destination.partial_line = write_blocking(fd, destination.partial_line);
    std::string_view unwritten =
        destination.partial_line.empty() ? write_blocking(fd, lines) : lines;
    if (unwritten.empty()) return;
    const int error = errno;
    if (unwritten.size() < lines.size() && lines[lines.size() - unwritten.size() - 1] != '\n') {
      destination.partial_line = unwritten.substr(0, unwritten.find('\n') + 1);
      unwritten.remove_prefix(destination.partial_line.size());
    }
    count(Counter::log_lines_dropped, std::ranges::count(unwritten, '\n'));
    log_rate_limited(log_limiter_, "cannot write to {}: {}; log lines are being dropped",
                     destination.path, os::describe_errno(error));
  }

  const std::size_t max_buffer_size_;
  const std::shared_ptr<util::MemoryBudget> budget_ = std::make_shared<util::MemoryBudget>();
  PerThread<BudgetedLogBuffer> thread_buffers_;
  ThreadLogBuffer ordered_buffer_;
  std::mutex mutex_;  // guards the destinations, and appends to `ordered_buffer_`
  std::shared_ptr<Destination> destination_;
  Destinations named_destinations_;
  std::shared_ptr<const Destinations> extra_destinations_ = std::make_shared<Destinations>();
  LogRateLimiter log_limiter_{1};
  std::atomic<std::uint32_t> has_pending_lines_ = 0;
  std::atomic<std::uint32_t> state_ = running;
  std::atomic<std::uint64_t> flush_count_ = 0;
};

LogFile::LogFile(std::string thread_name, std::size_t max_buffer_size)
    : writer_(std::make_shared<Writer>(max_buffer_size)),
      thread_(os::start_thread(std::move(thread_name), [writer = writer_] { writer->run(); })) {}

LogFile::~LogFile() { writer_->stop() ? thread_.join() : thread_.detach(); }

std::shared_ptr<LogFile::Destination> LogFile::open(const std::string& path) {
  return std::make_shared<Destination>(Destination{path, os::open_log_destination(path), {}});
}

void LogFile::switch_to(std::shared_ptr<Destination> destination) {
  writer_->switch_to(std::move(destination));
}

void LogFile::append(std::string_view line) { writer_->append(line); }
void LogFile::set_extra_destinations(Destinations destinations) {
  writer_->set_extra_destinations(std::move(destinations));
}

void LogFile::append_to(std::uint64_t destination_id, std::string_view line) {
  thread_local std::string marked_line;
  marked_line.assign(1, destination_marker);
  marked_line.append(reinterpret_cast<const char*>(&destination_id), sizeof destination_id)
      .append(line);
  writer_->append(marked_line);
}

void LogFile::append_in_order(std::string_view line) { writer_->append_in_order(line); }

}  // namespace prws::telemetry
