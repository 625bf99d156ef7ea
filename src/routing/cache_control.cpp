#include "prws/routing/cache_control.hpp"

#include "prws/http/cache_directives.hpp"
#include "prws/util/text.hpp"

namespace prws::routing {
namespace {

// A cache that understands one of these headers obeys it and ignores Cache-Control. RFC 9213 names
// such headers by the suffix.
void remove_shared_cache_headers(HeaderMap& headers) {
  std::erase_if(headers, [](const auto& header) {
    const std::string& name = header.first;
    return name.ends_with("-Cache-Control") || name == "Surrogate-Control" ||
           name == "Edge-Control" || name == "X-Accel-Expires";
  });
}

// `private` is included because with an argument it lets a shared cache store the response.
bool is_for_shared_caches(std::string_view directive) {
  const std::string name = util::to_lowercase(util::take_until(directive, '='));
  return name == "public" || name == "private" || name == "s-maxage" || name == "proxy-revalidate";
}

}  // namespace

void replace_cache_headers(HeaderMap& headers, std::string value) {
  remove_shared_cache_headers(headers);
  headers.erase("Expires");
  headers["Cache-Control"] = {std::move(value)};
}

void make_private(HeaderMap& headers) {
  remove_shared_cache_headers(headers);
  std::string value = "private";
  for (std::string_view list : headers["Cache-Control"]) {
    while (!list.empty()) {
      const std::string_view directive = http::take_directive(list);
      if (directive.empty() || is_for_shared_caches(directive)) continue;
      value.append(", ").append(directive);
    }
  }
  headers["Cache-Control"] = {std::move(value)};
}

}  // namespace prws::routing
