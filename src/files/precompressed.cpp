#include "prws/files/precompressed.hpp"

#include <brotli/decode.h>
#include <libdeflate.h>
#include <xxhash.h>
#include <zstd.h>

#include <boost/endian/conversion.hpp>

#define ZLIB_CONST
#include <zlib.h>

namespace prws::files {
namespace {

constexpr std::uint64_t max_decoded_size = 32 << 20;
constexpr std::uint64_t max_checksummed_size = 256 << 20;
constexpr std::uint64_t max_decoder_window = 16 << 20;  // brotli's
constexpr int max_zstd_window_bits = 23;                // the limit for HTTP in RFC 9659

using DecodeBuffer = std::array<char, 16 << 10>;

class Decoder {
 public:
  struct Step {
    std::size_t output_size = 0;
    bool is_finished = false;
    bool is_corrupt = false;
  };

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Removes what it has consumed from `input`.
  virtual Step decode(std::string_view& input, std::span<char> output) = 0;
};

// Decodes one member, as browsers do.
class GzipDecoder final : public Decoder {
 public:
  GzipDecoder() {
    constexpr int gzip_wrapper = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_wrapper) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecoder() override { inflateEnd(&stream_); }

  Step decode(std::string_view& input, std::span<char> output) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = static_cast<uInt>(output.size());
    const int result = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    return {output.size() - stream_.avail_out, result == Z_STREAM_END,
            result != Z_OK && result != Z_STREAM_END};
  }

 private:
  z_stream stream_{};
};

class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder() {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, max_zstd_window_bits);
  }

  Step decode(std::string_view& input, std::span<char> output) override {
    ZSTD_inBuffer source{input.data(), input.size(), 0};
    ZSTD_outBuffer destination{output.data(), output.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context_.get(), &destination, &source);
    input.remove_prefix(source.pos);
    return {destination.pos, result == 0, ZSTD_isError(result) != 0};
  }

 private:
  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx};
};

class BrotliDecoder final : public Decoder {
 public:
  BrotliDecoder() {
    if (!state_) throw std::bad_alloc();
  }

  Step decode(std::string_view& input, std::span<char> output) override {
    const auto* next_input = reinterpret_cast<const std::uint8_t*>(input.data());
    auto* next_output = reinterpret_cast<std::uint8_t*>(output.data());
    std::size_t input_left = input.size();
    std::size_t output_left = output.size();
    const BrotliDecoderResult result = BrotliDecoderDecompressStream(
        state_.get(), &input_left, &next_input, &output_left, &next_output, nullptr);
    input.remove_prefix(input.size() - input_left);
    return {output.size() - output_left, result == BROTLI_DECODER_RESULT_SUCCESS,
            result == BROTLI_DECODER_RESULT_ERROR};
  }

 private:
  std::unique_ptr<BrotliDecoderState, void (*)(BrotliDecoderState*)> state_{
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance};
};

std::unique_ptr<Decoder> create_decoder(http::Coding coding) {
  if (coding == http::Coding::gzip) return std::make_unique<GzipDecoder>();
  if (coding == http::Coding::zstd) return std::make_unique<ZstdDecoder>();
  return std::make_unique<BrotliDecoder>();
}

std::optional<bool> compare_decoded(const Body& encoded, Decoder& decoder, const Body& original) {
  DecodeBuffer input_buffer;
  DecodeBuffer output;
  DecodeBuffer original_buffer;
  std::string_view input;
  std::uint64_t input_offset = 0;
  std::uint64_t output_offset = 0;
  // The limit on input stops a stream of empty blocks.
  while (input_offset <= 2 * max_decoded_size) {
    if (input.empty()) {
      const auto chunk = encoded.read_chunk(input_offset, input_buffer);
      if (!chunk) return std::nullopt;
      input = *chunk;
      input_offset += input.size();
    }
    const std::size_t input_size = input.size();
    const Decoder::Step step = decoder.decode(input, output);
    const auto expected =
        original.read_chunk(output_offset, std::span(original_buffer).first(step.output_size));
    if (!expected) return std::nullopt;
    if (step.is_corrupt || *expected != std::string_view(output.data(), step.output_size)) break;
    output_offset += step.output_size;
    if (step.is_finished && input.empty() && input_offset == encoded.size) {
      return output_offset == original.size;
    }
    if (output_offset > max_decoded_size) return true;
    if (step.output_size == 0 && input.size() == input_size) break;
  }
  return false;
}

// CRC-32 for gzip, and the low half of XXH64 for zstd.
std::optional<std::uint32_t> compute_checksum(const Body& body, http::Coding coding) {
  const std::unique_ptr<XXH64_state_t, XXH_errorcode (*)(XXH64_state_t*)> state(XXH64_createState(),
                                                                                XXH64_freeState);
  if (!state) throw std::bad_alloc();
  XXH64_reset(state.get(), 0);
  std::uint32_t crc = 0;
  ChunkBuffer buffer;
  for (std::uint64_t offset = 0; offset < body.size; offset += buffer.size()) {
    const auto chunk = body.read_chunk(offset, buffer);
    if (!chunk) return std::nullopt;
    if (coding == http::Coding::gzip) {
      crc = libdeflate_crc32(crc, chunk->data(), chunk->size());
    } else {
      XXH64_update(state.get(), chunk->data(), chunk->size());
    }
  }
  return coding == http::Coding::gzip ? crc : static_cast<std::uint32_t>(XXH64_digest(state.get()));
}

std::optional<bool> compare_recorded_fields(const Body& encoded, http::Coding coding,
                                            const Body& original) {
  std::array<char, 18> header_buffer{};  // the longest zstd frame header
  std::array<char, 8> trailer_buffer{};
  if (encoded.size < header_buffer.size()) return false;
  const auto header = encoded.read_chunk(0, header_buffer);
  const auto trailer = encoded.read_chunk(encoded.size - trailer_buffer.size(), trailer_buffer);
  if (!header || !trailer) return std::nullopt;
  const auto load_trailer_word = [&](std::size_t offset) {
    return boost::endian::load_little_u32(
        reinterpret_cast<const unsigned char*>(trailer->data() + offset));
  };

  const bool is_gzip = coding == http::Coding::gzip;
  const bool has_same_size =
      is_gzip ? load_trailer_word(4) == static_cast<std::uint32_t>(original.size)
              : ZSTD_getFrameContentSize(header->data(), header->size()) == original.size;
  constexpr char zstd_checksum_flag = 4;  // in the frame header descriptor
  const bool has_checksum = is_gzip || ((*header)[4] & zstd_checksum_flag) != 0;
  if (!has_same_size || !has_checksum || original.size > max_checksummed_size) return has_same_size;
  const auto checksum = compute_checksum(original, coding);
  if (!checksum) return std::nullopt;
  return *checksum == load_trailer_word(is_gzip ? 0 : 4);
}

// A decoder touches no more of its window than it has produced.
std::uint64_t estimate_decoder_memory(http::Coding coding, std::uint64_t decoded_size) {
  if (coding == http::Coding::gzip) return 64 << 10;
  return std::min(2 * decoded_size, max_decoder_window) + (1 << 20);
}

}  // namespace

std::optional<bool> verify_precompressed(const Body& encoded, http::Coding coding,
                                         const Body& original, CacheMemory& memory) {
  if (original.size > max_decoded_size) {
    if (coding == http::Coding::br) return false;
    const auto is_equal = compare_recorded_fields(encoded, coding, original);
    if (!is_equal.value_or(false)) return is_equal;
  }
  util::MemoryReservation workspace;
  if (!memory.reserve_workspace(workspace, estimate_decoder_memory(coding, original.size), 1s)) {
    return std::nullopt;
  }
  return compare_decoded(encoded, *create_decoder(coding), original);
}

}  // namespace prws::files
