#include "prws/cache/response_url.hpp"

#include "prws/util/text.hpp"

namespace prws::cache {

void format_response_url(std::string& url, bool is_secure, std::string_view authority,
                         std::string_view target) {
  const std::string_view scheme = is_secure ? "https://" : "http://";
  const std::string_view default_port = is_secure ? ":443" : ":80";
  if (authority.ends_with(default_port)) authority.remove_suffix(default_port.size());
  url.resize(scheme.size() + authority.size() + target.size());
  char* end = std::copy_n(scheme.data(), scheme.size(), url.data());
  end = std::ranges::transform(authority, end, util::to_lower).out;
  std::copy_n(target.data(), target.size(), end);
}

std::optional<std::string> normalize_response_url(std::string_view text) {
  const std::string scheme = util::to_lowercase(util::take_until(text, ':'));
  if ((scheme != "http" && scheme != "https") || !text.starts_with("//")) return std::nullopt;
  text = text.substr(2, text.find('#') - 2);
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  const std::string_view target = text.substr(authority.size());
  std::string url;
  format_response_url(url, scheme == "https", authority, target.starts_with('/') ? "" : "/");
  return url.append(target);
}

std::string_view get_url_origin(std::string_view url) {
  return url.substr(0, url.find('/', url.find("://") + 3));
}

}  // namespace prws::cache
