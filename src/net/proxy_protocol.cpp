#include "prws/net/proxy_protocol.hpp"

#include <boost/crc.hpp>
#include <cstring>
#include <utility>

#include "prws/util/number.hpp"
#include "prws/util/text.hpp"

namespace prws::net {
namespace {

using State = ProxyHeader::State;

constexpr std::string_view v1_signature = "PROXY ";
constexpr std::size_t v1_max_size = 107;

constexpr std::string_view v2_signature("\r\n\r\n\0\r\nQUIT\n", 12);
constexpr std::size_t v2_fixed_size = 16;
constexpr std::size_t v2_max_size = 16 << 10;

enum V2Command : std::uint8_t { local_command = 0x20, proxy_command = 0x21 };
enum V2Family : std::uint8_t { unspecified_family, ipv4_family, ipv6_family, unix_family };
enum V2Transport : std::uint8_t { unspecified_transport, stream_transport, datagram_transport };
enum V2TlvType : std::uint8_t { crc32c_tlv = 0x03, unique_id_tlv = 0x05, ssl_tlv = 0x20 };

constexpr std::array<std::size_t, 4> v2_address_sizes{0, 12, 36, 216};  // indexed by V2Family

ProxyHeader make_header(State state, std::size_t size = 0) { return {state, size, std::nullopt}; }

// A decimal number from 0 to 65535, without leading zeros.
bool is_v1_port(std::string_view text) {
  return util::parse_number<std::uint16_t>(text) && (text == "0" || !text.starts_with('0'));
}

// The notation must match `family`. An IPv4-mapped address in IPv6 notation is valid for TCP6.
std::optional<IpAddress> parse_v1_address(std::string_view text, std::string_view family) {
  const bool has_ipv6_notation = text.find(':') != text.npos;
  return family == (has_ipv6_notation ? "TCP6" : "TCP4") ? IpAddress::parse(text) : std::nullopt;
}

// "PROXY TCP4 SOURCE DESTINATION SOURCE-PORT DESTINATION-PORT\r\n"
ProxyHeader parse_v1_header(std::string_view input) {
  const std::size_t end = input.substr(0, v1_max_size).find("\r\n");
  if (end == input.npos) {
    return make_header(input.size() < v1_max_size ? State::incomplete : State::invalid);
  }
  std::string_view line = input.substr(v1_signature.size(), end - v1_signature.size());
  const std::string_view family = util::take_until(line, ' ');
  if (family == "UNKNOWN") return make_header(State::complete, end + 2);

  const auto source = parse_v1_address(util::take_until(line, ' '), family);
  const auto destination = parse_v1_address(util::take_until(line, ' '), family);
  const bool is_valid =
      source && destination && is_v1_port(util::take_until(line, ' ')) && is_v1_port(line);
  return is_valid ? ProxyHeader{State::complete, end + 2, source} : make_header(State::invalid);
}

std::uint32_t read_big_endian(std::string_view bytes) {
  std::uint32_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

// The checksum covers all of `header`, with zeros in place of the checksum at `offset`.
bool has_valid_checksum(std::string_view header, std::size_t offset) {
  constexpr std::array<char, 4> zeros{};
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
  crc32c.process_bytes(header.data(), offset);
  crc32c.process_bytes(zeros.data(), zeros.size());
  const std::string_view rest = header.substr(offset + zeros.size());
  crc32c.process_bytes(rest.data(), rest.size());
  return crc32c.checksum() == read_big_endian(header.substr(offset, zeros.size()));
}

// Reads the type-length-value fields from `offset` to the end of `header`, and sets
// `result.is_tls`. Returns false if one is malformed. Unknown types are skipped.
bool parse_v2_tlvs(std::string_view header, std::size_t offset, ProxyHeader& result) {
  constexpr std::size_t prefix_size = 3;
  constexpr std::size_t max_unique_id_size = 128;
  constexpr std::size_t min_ssl_size = 5;  // the client flags and the verification result
  constexpr unsigned client_ssl_flag = 0x01;
  bool has_checksum = false;
  while (offset < header.size()) {
    if (header.size() - offset < prefix_size) return false;
    const std::uint32_t type = read_big_endian(header.substr(offset, 1));
    const std::size_t size = read_big_endian(header.substr(offset + 1, 2));
    offset += prefix_size;
    if (header.size() - offset < size) return false;
    if (type == unique_id_tlv && size > max_unique_id_size) return false;
    if (type == crc32c_tlv &&
        (size != 4 || std::exchange(has_checksum, true) || !has_valid_checksum(header, offset))) {
      return false;
    }
    if (type == ssl_tlv) {
      if (size < min_ssl_size) return false;
      result.is_tls = (read_big_endian(header.substr(offset, 1)) & client_ssl_flag) != 0;
    }
    offset += size;
  }
  return true;
}

// After the signature: version and command, family and transport, the length of the remainder, the
// addresses, and the type-length-value fields.
ProxyHeader parse_v2_header(std::string_view input) {
  if (input.size() < v2_fixed_size) return {};
  const std::uint32_t command = read_big_endian(input.substr(12, 1));
  const std::uint32_t family = read_big_endian(input.substr(13, 1)) >> 4;
  const std::uint32_t transport = read_big_endian(input.substr(13, 1)) & 0xf;
  const std::size_t size = v2_fixed_size + read_big_endian(input.substr(14, 2));
  if ((command != local_command && command != proxy_command) || family > unix_family ||
      transport > datagram_transport || size > v2_max_size) {
    return make_header(State::invalid);
  }
  if (input.size() < size) return {};
  ProxyHeader result = make_header(State::complete, size);
  if (command == local_command) return result;
  if ((family == unspecified_family) != (transport == unspecified_transport)) {
    return make_header(State::invalid);
  }
  if (family == unspecified_family) return result;

  const std::size_t tlv_offset = v2_fixed_size + v2_address_sizes[family];
  if (size < tlv_offset || !parse_v2_tlvs(input.substr(0, size), tlv_offset, result)) {
    return make_header(State::invalid);
  }
  if (family == ipv4_family) result.client = IpAddress::from_v4(&input[v2_fixed_size]);
  if (family == ipv6_family) {
    auto& bytes = result.client.emplace().bytes;
    std::memcpy(bytes.data(), &input[v2_fixed_size], bytes.size());
  }
  return result;
}

}  // namespace

ProxyHeader parse_proxy_header(std::string_view input) {
  if (input.starts_with(v1_signature)) return parse_v1_header(input);
  if (input.starts_with(v2_signature)) return parse_v2_header(input);
  const bool is_signature_prefix =
      v1_signature.starts_with(input) || v2_signature.starts_with(input);
  return make_header(is_signature_prefix ? State::incomplete : State::invalid);
}

}  // namespace prws::net
