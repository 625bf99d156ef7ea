#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace prws::http {

// In increasing order of the server's preference.
enum class Coding : std::uint8_t { identity, gzip, zstd, br };

struct CodingNames {
  Coding coding;
  std::string_view token;   // in Accept-Encoding and Content-Encoding
  std::string_view suffix;  // of a precompressed file
};

inline constexpr std::array<CodingNames, 4> codings{{{Coding::identity, "identity", ""},
                                                     {Coding::gzip, "gzip", ".gz"},
                                                     {Coding::zstd, "zstd", ".zst"},
                                                     {Coding::br, "br", ".br"}}};

// Compressing a smaller body saves less than a packet.
constexpr std::uint64_t min_compressed_size = 1 << 10;

constexpr std::size_t to_index(Coding coding) { return static_cast<std::size_t>(coding); }

// The codings that a client accepts, best first. It ends at the first `identity`, which is always
// present: a client that refuses every available coding is better served by the file than by a 406.
using CodingPreference = std::array<Coding, codings.size()>;

CodingPreference parse_accept_encoding(std::string_view accept_encoding);

// The weight among an element's parameters, in thousandths. A malformed one counts as 0.
int parse_qvalue(std::string_view parameters);

}  // namespace prws::http
