// The input is an Accept-Encoding field.

#include "prws/http/codings.hpp"

#include <algorithm>

#include "fuzz.hpp"
#include "prws/util/text.hpp"

void prws::test::fuzz(std::string_view input) {
  const http::CodingPreference preference = http::parse_accept_encoding(input);
  const std::string to_lowercase = util::to_lowercase(input);
  require(preference == http::parse_accept_encoding(to_lowercase), "letter case does not matter");
  require(std::ranges::count(preference, http::Coding::identity) > 0, "the list ends");
  for (const http::Coding coding : preference) {
    if (coding == http::Coding::identity) break;
    require(
        to_lowercase.find(http::codings.at(http::to_index(coding)).token) != to_lowercase.npos ||
            to_lowercase.find('*') != to_lowercase.npos,
        "a coding is one that the client named");
  }
}
