// FastCGI 1.0 in the responder role, with the CGI request and response of RFC 3875. Each connection
// carries one request.

#include <cctype>
#include <map>

#include "prws/codec/client_codec.hpp"
#include "prws/codec/http1_parser.hpp"
#include "prws/codec/response_parser.hpp"
#include "prws/util/number.hpp"

namespace prws::codec {
namespace {

enum class RecordType : std::uint8_t {
  begin_request = 1,
  end_request = 3,
  params = 4,
  standard_input = 5,
  standard_output = 6,
  standard_error = 7,
};

constexpr char fastcgi_version = 1;
constexpr char request_id = 1;
constexpr std::size_t record_header_size = 8;
constexpr std::size_t max_record_size = 0xffff;

// An empty `content` ends a stream of records.
void append_records(RecordType type, std::string_view content, std::string& output) {
  do {
    const std::size_t size = std::min(content.size(), max_record_size);
    output.append({fastcgi_version, static_cast<char>(type), 0, request_id,
                   static_cast<char>(size >> 8), static_cast<char>(size), 0, 0});
    output.append(content.substr(0, size));
    content.remove_prefix(size);
  } while (!content.empty());
}

void append_length(std::size_t size, std::string& output) {
  if (size >= 0x80) {
    output.append({static_cast<char>(size >> 24 | 0x80), static_cast<char>(size >> 16),
                   static_cast<char>(size >> 8)});
  }
  output.push_back(static_cast<char>(size));
}

std::map<std::string, std::string> build_variables(const ClientRequest& request) {
  std::map<std::string, std::string> variables;
  http::for_each_header(request.header_lines, [&](std::string_view name, std::string_view value) {
    std::string key = util::equals_ignore_case(name, "content-type") ? "" : "HTTP_";
    for (const char c : name) key += c == '-' ? '_' : static_cast<char>(std::toupper(c));
    const auto [position, is_new] = variables.try_emplace(std::move(key), value);
    if (!is_new) position->second.append(", ").append(value);
  });
  variables["REQUEST_METHOD"] = request.method;
  variables["CONTENT_LENGTH"] = std::to_string(request.content_length.value_or(0));
  for (const auto& [name, value] : request.variables) {
    if (value) {
      variables[name] = *value;
    } else {
      variables.erase(name);
    }
  }
  return variables;
}

class FastCgiCodec final : public ClientCodec {
 public:
  void encode_head(const ClientRequest& request, std::string& output) override {
    is_head_request_ = request.method == "HEAD";
    constexpr std::array<char, 8> responder_role{0, 1};
    append_records(RecordType::begin_request, {responder_role.data(), responder_role.size()},
                   output);
    // PHP-FPM cannot read a pair that spans two records.
    std::string pairs;
    for (const auto& [name, value] : build_variables(request)) {
      if (!pairs.empty() && pairs.size() + 8 + name.size() + value.size() > max_record_size)
        append_records(RecordType::params, std::exchange(pairs, {}), output);
      append_length(name.size(), pairs);
      append_length(value.size(), pairs);
      pairs.append(name).append(value);
    }
    if (!pairs.empty()) append_records(RecordType::params, pairs, output);
    append_records(RecordType::params, {}, output);
  }

  void encode_body(std::string_view bytes, std::string& output) override {
    append_records(RecordType::standard_input, bytes, output);
  }
  void encode_end(std::string& output) override {
    append_records(RecordType::standard_input, {}, output);
  }

  bool ends_at_close() const override { return false; }
  bool is_reusable() const override { return false; }
  std::size_t get_memory_usage() const override {
    return sizeof *this + undecoded_input_.capacity() + head_text_.capacity();
  }

 private:
  // It makes a CGI head an HTTP one.
  static constexpr std::string_view status_line = "HTTP/1.1 200 \r\n";

  DecodeStatus decode_input(std::string_view& input, ResponseSink& sink) override {
    while (!input.empty()) {
      DecodeStatus status = DecodeStatus::incomplete;
      if (content_size_ > 0) {
        const std::string_view content = input.substr(0, content_size_);
        input.remove_prefix(content.size());
        content_size_ -= content.size();
        if (type_ == RecordType::standard_output) {
          status = decode_output(content, sink);
        } else {
          sink.on_error_output(content);
        }
      } else if (padding_size_ > 0) {
        const std::size_t size = std::min(padding_size_, input.size());
        input.remove_prefix(size);
        padding_size_ -= size;
      } else if (input[0] != fastcgi_version) {
        status = reject_response("it is not a FastCGI record");
      } else if (input.size() < record_header_size) {
        break;
      } else if (static_cast<RecordType>(input[1]) == RecordType::end_request) {
        return decode_end(input);
      } else {
        status = decode_record_header(input);
      }
      if (status == DecodeStatus::invalid) return status;
    }
    return DecodeStatus::incomplete;
  }

  DecodeStatus decode_record_header(std::string_view& input) {
    const auto get_byte = [&](std::size_t index) -> std::size_t {
      return static_cast<unsigned char>(input[index]);
    };
    type_ = static_cast<RecordType>(input[1]);
    if ((type_ != RecordType::standard_output && type_ != RecordType::standard_error) ||
        input[2] != 0 || input[3] != request_id) {
      return reject_response("a FastCGI record has an unexpected type or request id");
    }
    content_size_ = get_byte(4) << 8 | get_byte(5);
    padding_size_ = get_byte(6);
    input.remove_prefix(record_header_size);
    return DecodeStatus::incomplete;
  }

  DecodeStatus decode_end(std::string_view input) {
    constexpr std::size_t protocol_status_offset = record_header_size + 4;
    if (input[2] != 0 || input[3] != request_id)
      return reject_response("END_REQUEST has an unexpected request id");
    if (input.size() < record_header_size + 8) return DecodeStatus::incomplete;
    if (input[protocol_status_offset] != 0)
      return reject_response("the FastCGI server refused the request");
    if (!has_head_) return reject_response("it ends within its headers");
    if (remaining_size_ > 0U)
      return reject_response("it is shorter than its Content-Length", DecodeStatus::truncated);
    return DecodeStatus::complete;
  }

  DecodeStatus decode_output(std::string_view content, ResponseSink& sink) {
    if (has_head_) {
      pass_body(content, sink);
      return DecodeStatus::incomplete;
    }
    const std::size_t scanned_size = head_text_.size() - 2;
    const std::string_view text = head_text_.append(content);
    const std::size_t end = find_head_end(text.substr(scanned_size));
    const std::size_t size = end == text.npos ? text.size() : scanned_size + end;
    if (size - status_line.size() > max_upstream_head_size)
      return reject_response("its head exceeds 64 KiB");
    if (end == text.npos) return DecodeStatus::incomplete;

    const DecodeStatus status = decode_head(text.substr(0, size), sink);
    if (status != DecodeStatus::invalid) pass_body(text.substr(size), sink);
    std::string().swap(head_text_);
    return status;
  }

  DecodeStatus decode_head(std::string_view text, ResponseSink& sink) {
    ParsedResponseHead head = parse_response_head(text);
    if (!head.error.empty()) return reject_response(head.error);
    std::vector<http::Header> headers;
    std::optional<unsigned> code;
    bool has_location = false;
    for (http::Header header : head.headers) {
      has_location |= header.has_name("location");
      if (!header.has_name("status")) {
        headers.push_back(header);
      } else if (!code) {
        const std::string_view digits = util::take_until(header.value, ' ');
        code = digits.size() == 3 ? util::parse_number<unsigned>(digits).value_or(0) : 0;
      }
    }
    if (code && (*code < 200 || *code > 599))
      return reject_response("its Status header is not from 200 to 599");
    if (!http::HopByHopFilter(headers).is_valid())
      return reject_response("its Connection header exceeds 1 KiB");
    head.status = static_cast<http::Status>(code.value_or(has_location ? 302 : 200));
    head.headers = headers;
    has_head_ = true;
    remaining_size_ = is_head_request_ || !http::allows_body(head.status) ? 0 : head.content_length;
    sink.on_head(head);
    return DecodeStatus::incomplete;
  }

  // Bytes beyond Content-Length are dropped.
  void pass_body(std::string_view bytes, ResponseSink& sink) {
    if (remaining_size_) {
      bytes = bytes.substr(0, *remaining_size_);
      *remaining_size_ -= bytes.size();
    }
    if (!bytes.empty()) sink.on_body(bytes);
  }

  std::string head_text_{status_line};
  std::optional<std::uint64_t> remaining_size_;  // of the body
  std::size_t content_size_ = 0;                 // what remains of the current record
  std::size_t padding_size_ = 0;
  RecordType type_{};
  bool is_head_request_ = false;
  bool has_head_ = false;
};

}  // namespace

std::unique_ptr<ClientCodec> create_fastcgi_codec() { return std::make_unique<FastCgiCodec>(); }

}  // namespace prws::codec
