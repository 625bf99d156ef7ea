#include "prws/handlers/fill_reader.hpp"

namespace prws::handlers {
namespace {

using ChunkKind = http::BodyChunk::Kind;

constexpr std::uint64_t max_encoded_part_size = 32 << 10;

}  // namespace

FillReader::FillReader(std::shared_ptr<cache::Fill> fill, http::ConnectionId connection)
    : fill_(std::move(fill)) {
  reader_.connection = connection;
  fill_->add_reader(reader_);
}

http::BodyChunk FillReader::peek_chunk(std::uint64_t max_size, bool /*accepts_file*/,
                                       http::BodyContext& context) {
  if (is_finished()) return {};
  if (encoded_.get_bytes().empty()) {
    const http::BodyChunk chunk =
        fill_->peek_chunk(reader_, encoder_ ? max_encoded_part_size : max_size);
    has_reached_end_ = chunk.kind == ChunkKind::end;
    if (chunk.kind == ChunkKind::data || last_progress_time_ == Instant())
      last_progress_time_ = context.now;
    if (!encoder_ || (chunk.kind != ChunkKind::data && !has_reached_end_)) return chunk;
    has_reached_end_ |= reader_.offset + chunk.size == progress_.body_size;
    encoded_.append(encoder_->encode_part({chunk.bytes, chunk.size}, has_reached_end_));
    fill_->consume_bytes(reader_, chunk.size);
  }
  const std::string_view bytes = encoded_.get_bytes().substr(0, max_size);
  return {ChunkKind::data, bytes.size(), bytes.data()};
}

void FillReader::consume_bytes(std::uint64_t count) {
  encoder_ ? encoded_.consume_bytes(count) : fill_->consume_bytes(reader_, count);
}

bool FillReader::is_finished() const {
  return encoder_ ? has_reached_end_ && encoded_.get_bytes().empty()
                  : has_reached_end_ || reader_.offset == progress_.body_size;
}

std::optional<Instant> FillReader::get_pending_since() const {
  const bool is_pending = encoded_.get_bytes().empty() && !is_finished() &&
                          fill_->peek_chunk(reader_, 1).kind == ChunkKind::pending;
  return is_pending ? std::optional(last_progress_time_) : std::nullopt;
}

}  // namespace prws::handlers
