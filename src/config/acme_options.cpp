// The rows of the option table for automatic certificates. options.cpp describes how to add one.

#include <algorithm>

#include "prws/config/declare.hpp"

namespace prws::config {
namespace {

Type<std::string> create_directory_url_type() {
  return types::string("an https:// URL", [](std::string text) -> std::optional<std::string> {
    if (!HttpsUrl::parse(text)) return std::nullopt;
    return text;
  });
}

// Only characters that a mailto: URL can contain without escapes.
Type<std::string> create_email_type() {
  return types::string("an email address", [](std::string text) -> std::optional<std::string> {
    std::string_view domain = text;
    const std::string_view local_part = util::take_until(domain, '@');
    const bool is_valid = !local_part.empty() && !domain.empty() &&
                          util::CharacterSet("-._+'!$*~=").contains_all(local_part) &&
                          util::CharacterSet("-.").contains_all(domain);
    if (!is_valid && !text.empty()) return std::nullopt;
    return text;
  });
}

template <class Field, class Value>
Option declare_acme_option(std::string key, Field AcmeSettings::*field, const Type<Value>& type,
                           std::string default_value, std::string help) {
  return require_restart(declare_nested<Settings>(
      std::move(key), [field](Settings& settings) -> Field& { return settings.acme.*field; }, type,
      std::move(default_value), std::move(help)));
}

}  // namespace

std::optional<HttpsUrl> HttpsUrl::parse(std::string_view text) {
  constexpr std::size_t authority_offset = std::string_view("https://").size();
  const auto is_url_character = [](char c) { return c > ' ' && c <= '~' && c != '#'; };
  const std::size_t path_offset = std::min(text.find('/', authority_offset), text.size());
  auto origin = routing::UpstreamUrl::parse(text.substr(0, path_offset), true);
  if (!origin || !origin->is_tls || !std::ranges::all_of(text, is_url_character))
    return std::nullopt;
  return HttpsUrl{*std::move(origin),
                  std::string(path_offset == text.size() ? "/" : text.substr(path_offset))};
}

std::vector<Option> declare_acme_options() {
  return {
      declare_acme_option("acme.agree_tos", &AcmeSettings::agree_tos, types::boolean(), "false",
                          "Agree to the CA's terms of service, and obtain and renew a certificate "
                          "for each host of the sites that have no `tls.cert` of their own."),
      declare_acme_option("acme.email", &AcmeSettings::email, create_email_type(), "\"\"",
                          "The contact address of the account at the CA. Empty gives none."),
      declare_acme_option("acme.directory", &AcmeSettings::directory, create_directory_url_type(),
                          "https://acme-v02.api.letsencrypt.org/directory",
                          "The CA's ACME directory."),
      declare_acme_option("acme.ca_file", &AcmeSettings::ca_file, types::file_path({"off"}), "off",
                          "For a private CA: the PEM certificates that verify `acme.directory`, in "
                          "place of the system's. It also permits local host names."),
      require_restart(declare("state_directory", &Settings::state_directory, types::file_path(),
                              "/var/lib/prws",
                              "The directory for ACME's accounts, certificates and challenges. "
                              "Several servers may share it.")),
  };
}

}  // namespace prws::config
