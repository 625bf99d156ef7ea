#include "prws/handlers/spool.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <atomic>

#include "prws/os/file.hpp"

namespace prws::handlers {

// The part that a job shares. While `is_busy`, only the job may access it, except to read the size
// of `buffer`.
struct Spool::File {
  enum class Operation : std::uint8_t { none, write, read, close };

  void run_operation() {
    if (operation == Operation::close) {
      descriptor = {};
      disk_space.release();
    } else if (operation == Operation::read) {
      error = os::read_exactly(descriptor.get(), read_offset, buffer) ? 0 : errno;
    } else {
      if (!descriptor)
        descriptor =
            os::Descriptor(::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
      error = descriptor && os::write_all(descriptor.get(), buffer).empty() ? 0 : errno;
    }
  }

  std::string directory;
  os::Descriptor descriptor;
  util::MemoryReservation disk_space;
  std::uint64_t size = 0;
  std::uint64_t read_offset = 0;
  std::string buffer;
  Operation operation = Operation::none;
  int error = 0;
  std::atomic<bool> is_busy = false;
};

class Spool::FileJob final : public ConnectionJob {
 public:
  FileJob(std::shared_ptr<File> file, File::Operation operation, http::ConnectionId id)
      : ConnectionJob(id), file_(std::move(file)) {
    file_->operation = operation;
    file_->is_busy = true;
  }

  void execute(const files::DeviceGuard& /*enter_device*/) override {
    file_->run_operation();
    file_->is_busy = false;
  }

 private:
  std::shared_ptr<File> file_;
};

// What follows `head_`: the file, and then `tail`.
struct Spool::Overflow {
  explicit Overflow(SpoolStore& spool_store) : store(spool_store) {}
  Overflow(const Overflow&) = delete;
  Overflow& operator=(const Overflow&) = delete;

  // Closing a large file may block. A job that is running closes the file as its last owner.
  ~Overflow() {
    if (!file->is_busy && file->descriptor) start_job(File::Operation::close, -1);
  }

  void start_job(File::Operation operation, http::ConnectionId connection) {
    store.submit_job(std::make_unique<FileJob>(file, operation, connection));
  }
  bool should_write() const { return tail.size() >= buffer_size && write_error.empty(); }

  SpoolStore& store;
  const std::shared_ptr<File> file = std::make_shared<File>();
  std::string tail;
  std::string write_error;
  bool has_lost_data = false;
};

Spool::Spool() = default;
Spool::~Spool() = default;

bool Spool::can_append() const {
  return (overflow_ ? std::string_view(overflow_->tail) : peek_bytes()).size() < buffer_size;
}

void Spool::append(std::string_view bytes, util::ByteBuffer* source) {
  const bool is_large = source != nullptr && bytes.size() >= source->get_capacity() / 8;
  if (overflow_) {
    overflow_->tail.append(bytes);
  } else if (!is_large || !is_empty() || !head_.try_adopt(*source, bytes)) {
    head_.append(bytes);
  }
}

bool Spool::needs_advance() const {
  if (!overflow_) return !can_append();
  const File& file = *overflow_->file;
  return !file.is_busy && !overflow_->has_lost_data &&
         (file.operation != File::Operation::none || peek_bytes().empty() ||
          overflow_->should_write());
}

void Spool::advance(SpoolStore& store, const std::string& directory,
                    http::ConnectionId connection) {
  if (!needs_advance()) return;
  if (!overflow_) {
    overflow_ = std::make_unique<Overflow>(store);
    overflow_->file->directory = directory;
    return;
  }
  finish_operation();
  if (overflow_->has_lost_data) return;

  File& file = *overflow_->file;
  if (peek_bytes().empty() && file.read_offset == file.size) {
    head_.append(overflow_->tail);
    overflow_.reset();
  } else if (peek_bytes().empty()) {
    file.buffer.resize(std::min<std::uint64_t>(buffer_size, file.size - file.read_offset));
    overflow_->start_job(File::Operation::read, connection);
  } else if (overflow_->should_write()) {
    if (file.disk_space.try_resize(store.disk_budget, file.size + overflow_->tail.size())) {
      file.buffer = std::exchange(overflow_->tail, {});
      overflow_->start_job(File::Operation::write, connection);
    } else {
      overflow_->write_error = fmt::format("spool.max_bytes is {}", store.disk_budget.get_limit());
    }
  }
}

void Spool::finish_operation() {
  File& file = *overflow_->file;
  const File::Operation operation = std::exchange(file.operation, File::Operation::none);
  std::string buffer = std::exchange(file.buffer, {});
  if (operation == File::Operation::read) {
    overflow_->has_lost_data = file.error != 0;
    file.read_offset += buffer.size();
    if (file.error == 0) head_.append(buffer);
  } else if (operation == File::Operation::write && file.error != 0) {
    overflow_->tail.insert(0, buffer);
    overflow_->write_error = fmt::format("cannot write to spool.directory {}: {}", file.directory,
                                         os::describe_errno(file.error));
  } else if (operation == File::Operation::write) {
    file.size += buffer.size();
  }
}

std::string_view Spool::get_write_error() const {
  return overflow_ ? overflow_->write_error : std::string_view();
}

bool Spool::has_lost_data() const { return overflow_ && overflow_->has_lost_data; }

void Spool::release_buffer() {
  if (peek_bytes().empty()) head_.release_memory();
}

std::size_t Spool::get_memory_usage() const {
  return head_.get_capacity() +
         (overflow_ ? overflow_->tail.capacity() + overflow_->file->buffer.capacity() : 0);
}

}  // namespace prws::handlers
