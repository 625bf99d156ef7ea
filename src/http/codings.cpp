#include "prws/http/codings.hpp"

#include <optional>

#include "prws/util/text.hpp"

namespace prws::http {

int parse_qvalue(std::string_view parameters) {
  while (!parameters.empty()) {
    std::string_view value = util::take_until(parameters, ';');
    if (!util::equals_ignore_case(util::trim_whitespace(util::take_until(value, '=')), "q"))
      continue;
    value = util::trim_whitespace(value);
    const std::string_view integer_part = util::take_until(value, '.');
    if (integer_part == "1") return 1000;
    if (integer_part != "0" && !integer_part.empty()) return 0;
    int weight = 0;
    for (std::size_t index = 0; index < 3; ++index) {
      const char digit = index < value.size() ? value[index] : '0';
      if (digit < '0' || digit > '9') return 0;
      weight = weight * 10 + (digit - '0');
    }
    return weight;
  }
  return 1000;
}

CodingPreference parse_accept_encoding(std::string_view accept_encoding) {
  std::array<std::optional<int>, codings.size()> listed_weights;
  int wildcard_weight = 0;
  while (!accept_encoding.empty()) {
    std::string_view element = util::take_until(accept_encoding, ',');
    std::string_view name = util::trim_whitespace(util::take_until(element, ';'));
    if (util::equals_ignore_case(name, "x-gzip")) name = "gzip";
    if (name == "*") wildcard_weight = parse_qvalue(element);
    for (const CodingNames& names : codings) {
      if (util::equals_ignore_case(name, names.token))
        listed_weights[to_index(names.coding)] = parse_qvalue(element);
    }
  }

  const auto weight = [&](Coding coding) {
    return listed_weights[to_index(coding)].value_or(wildcard_weight);
  };
  const int min_weight = std::max(weight(Coding::identity), 1);
  CodingPreference preference{};
  std::size_t count = 0;
  for (const Coding coding : {Coding::br, Coding::zstd, Coding::gzip}) {
    if (weight(coding) < min_weight) continue;
    std::size_t index = count++;
    for (; index > 0 && weight(preference[index - 1]) < weight(coding); --index) {
      preference[index] = preference[index - 1];
    }
    preference[index] = coding;
  }
  return preference;
}

}  // namespace prws::http
