#include "prws/http/header_lines.hpp"

#include <cctype>

#include "prws/http/header_name_index.hpp"

namespace prws::http {
namespace {

constexpr auto header_kinds = [] {
  using enum HeaderKind;
  return std::to_array<std::pair<std::string_view, HeaderKind>>(
      {{"connection", connection},
       {"content-length", hop_by_hop},
       {"http2-settings", hop_by_hop},
       {"keep-alive", hop_by_hop},
       {"proxy-authenticate", hop_by_hop},
       {"proxy-authorization", hop_by_hop},
       {"proxy-connection", hop_by_hop},
       {"te", hop_by_hop},
       {"trailer", hop_by_hop},
       {"transfer-encoding", hop_by_hop},
       {"upgrade", hop_by_hop},
       {"cookie", cookie},
       {"host", not_forwarded},
       {"expect", not_forwarded},
       {"proxy", not_forwarded},
       {"forwarded", forwarding},
       {"x-real-ip", forwarding},
       {"x-original-url", forwarding},
       {"x-rewrite-url", forwarding},
       {"accept-ranges", accept_ranges},
       {"cache-control", cache_control},
       {"content-encoding", content_encoding_or_range},
       {"content-range", content_encoding_or_range},
       {"content-type", content_type},
       {"date", date},
       {"etag", etag},
       {"expires", expires},
       {"set-cookie", set_cookie},
       {"vary", vary}});
}();

constexpr HeaderNameIndex header_kind_index(header_kinds,
                                            [](const auto& row) { return row.first; });

}  // namespace

HeaderKind classify_header(std::string_view name) {
  constexpr std::string_view forwarding_prefix = "x-forwarded-";
  if (const auto index = header_kind_index.find_name(name)) return header_kinds[*index].second;
  return util::equals_ignore_case(name.substr(0, forwarding_prefix.size()), forwarding_prefix)
             ? HeaderKind::forwarding
             : HeaderKind::other;
}

std::string normalize_header_name(std::string name) {
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = i == 0 || name[i - 1] == '-';
    name[i] = starts_word ? static_cast<char>(std::toupper(static_cast<unsigned char>(name[i])))
                          : util::to_lower(name[i]);
  }
  return name;
}

bool has_token(std::string_view list, std::string_view token) {
  while (!list.empty()) {
    if (util::equals_ignore_case(util::trim_whitespace(util::take_until(list, ',')), token))
      return true;
  }
  return false;
}

HopByHopFilter::HopByHopFilter(std::span<const Header> headers) {
  for (const Header& header : headers) {
    if (header.kind == HeaderKind::connection &&
        !util::equals_ignore_case(header.value, "keep-alive"))
      connection_options_.append(header.value).push_back(',');
  }
}

void split_header_lines(std::string_view lines, std::vector<Header>& headers) {
  headers.clear();
  for_each_header(lines, [&](std::string_view name, std::string_view value) {
    headers.push_back({name, value});
  });
}

}  // namespace prws::http
