#include "prws/handlers/file_body_producer.hpp"

#include "prws/handlers/file_reader.hpp"

namespace prws::handlers {
namespace {

class FileBodyProducer final : public http::BodyProducer {
 public:
  FileBodyProducer(std::shared_ptr<const files::Body> body, std::vector<BodyPart> parts)
      : body_(std::move(body)), parts_(std::move(parts)) {
    std::uint64_t total_size = 0;
    for (const BodyPart& part : parts_) total_size += part.range.size;
    if (!body_->is_snapshot()) reader_ = std::make_shared<FileReader>(body_, total_size);
    skip_empty_parts();
  }

  http::BodyChunk peek_chunk(std::uint64_t max_size, bool accepts_file,
                             http::BodyContext& context) override {
    if (is_finished()) return {};
    const auto& [text, range] = parts_[index_];
    if (text.empty() && reader_)
      return reader_->peek_chunk({range.first, std::min(range.size, max_size)}, accepts_file,
                                 context);
    const std::string_view bytes =
        (text.empty() ? body_->bytes.substr(range.first, range.size) : text).substr(0, max_size);
    return {http::BodyChunk::Kind::data, bytes.size(), bytes.data()};
  }

  void consume_bytes(std::uint64_t count) override {
    auto& [text, range] = parts_[index_];
    if (text.empty()) {
      if (reader_) reader_->consume_bytes(count);
      range = {range.first + count, range.size - count};
    } else {
      text.remove_prefix(count);
    }
    skip_empty_parts();
  }

  bool is_finished() const override { return index_ == parts_.size(); }
  std::optional<Instant> get_pending_since() const override {
    return reader_ ? reader_->get_pending_since() : std::nullopt;
  }
  void release_buffers() override {
    if (reader_) reader_->release_buffer();
  }

 private:
  void skip_empty_parts() {
    while (!is_finished() && parts_[index_].text.empty() && parts_[index_].range.size == 0)
      ++index_;
  }

  const std::shared_ptr<const files::Body> body_;
  std::vector<BodyPart> parts_;
  std::size_t index_ = 0;
  std::shared_ptr<FileReader> reader_;  // shared with its job; null for a snapshot
};

}  // namespace

std::unique_ptr<http::BodyProducer> create_file_body_producer(
    std::shared_ptr<const files::Body> body, std::vector<BodyPart> parts) {
  return std::make_unique<FileBodyProducer>(std::move(body), std::move(parts));
}

}  // namespace prws::handlers
