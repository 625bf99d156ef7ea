#include "prws/http/conditions.hpp"

#include "prws/http/date.hpp"

namespace prws::http {
namespace {

enum class Comparison { strong, weak };

// An ETag may contain commas, so the list is scanned from quote to quote.
bool contains_etag(std::string_view list, const Validators& validators, Comparison comparison) {
  if (list == "*") return true;
  if (comparison == Comparison::strong && validators.is_weak) return false;
  for (std::size_t open = list.find('"'); open != list.npos; open = list.find('"')) {
    const std::size_t close = list.find('"', open + 1);
    if (close == list.npos) break;
    const bool is_comparable =
        comparison == Comparison::weak || !list.substr(0, open).ends_with("W/");
    if (is_comparable && list.substr(open, close + 1 - open) == validators.etag) return true;
    list.remove_prefix(close + 1);
  }
  return false;
}

// Empty if the header must be ignored. Clients usually send the Last-Modified value unchanged.
std::optional<std::time_t> parse_condition_date(std::string_view header,
                                                const Validators& validators) {
  if (header.empty() || validators.last_modified.empty()) return std::nullopt;
  return header == validators.last_modified ? validators.modified : parse_date(header);
}

}  // namespace

Status check_preconditions(const RequestHead& request, const Validators& validators) {
  if (request.has(HeaderId::if_match)) {
    if (!contains_etag(request[HeaderId::if_match], validators, Comparison::strong)) {
      return Status::precondition_failed;
    }
  } else if (const auto date =
                 parse_condition_date(request[HeaderId::if_unmodified_since], validators)) {
    if (validators.modified > *date) return Status::precondition_failed;
  }

  if (request.has(HeaderId::if_none_match)) {
    if (contains_etag(request[HeaderId::if_none_match], validators, Comparison::weak)) {
      return Status::not_modified;
    }
  } else if (const auto date =
                 parse_condition_date(request[HeaderId::if_modified_since], validators)) {
    if (validators.modified <= *date) return Status::not_modified;
  }
  return Status::ok;
}

bool should_apply_range(const RequestHead& request, const Validators& validators, std::time_t now) {
  if (request.method != Method::get || !request.has(HeaderId::range)) return false;
  if (!request.has(HeaderId::if_range)) return true;
  if (request[HeaderId::if_range] == validators.etag)
    return !validators.is_weak && !validators.etag.empty();
  // Within its own second, a date cannot distinguish two versions.
  return parse_condition_date(request[HeaderId::if_range], validators) == validators.modified &&
         validators.modified < now;
}

}  // namespace prws::http
