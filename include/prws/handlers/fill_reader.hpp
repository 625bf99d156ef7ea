#pragma once

#include "prws/cache/fill.hpp"
#include "prws/handlers/gzip_encoder.hpp"
#include "prws/util/byte_buffer.hpp"

namespace prws::handlers {

// One stream's position in a fill, from the time that it joins. It produces the stream's body.
class FillReader final : public http::BodyProducer {
 public:
  FillReader(std::shared_ptr<cache::Fill> fill, http::ConnectionId connection);
  FillReader(const FillReader&) = delete;
  FillReader& operator=(const FillReader&) = delete;
  ~FillReader() override { fill_->remove_reader(reader_); }

  const std::shared_ptr<cache::Fill>& get_fill() const { return fill_; }

  // Updates `get_progress`, and asks to be woken by the next change.
  void poll_progress() { progress_ = fill_->get_progress(&reader_); }
  const cache::Fill::Progress& get_progress() const { return progress_; }

  void enable_gzip() { encoder_.emplace(); }

  http::BodyChunk peek_chunk(std::uint64_t max_size, bool accepts_file,
                             http::BodyContext& context) override;
  void consume_bytes(std::uint64_t count) override;
  bool is_finished() const override;
  std::optional<Instant> get_pending_since() const override;

 private:
  const std::shared_ptr<cache::Fill> fill_;
  mutable cache::Fill::Reader reader_;
  cache::Fill::Progress progress_;
  std::optional<GzipEncoder> encoder_;
  util::ByteBuffer encoded_;
  Instant last_progress_time_;
  bool has_reached_end_ = false;
};

}  // namespace prws::handlers
