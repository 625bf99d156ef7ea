#include "prws/routing/rewrite.hpp"

#include <fmt/format.h>
#include <re2/re2.h>
#include <re2/set.h>

#include <cctype>
#include <numeric>
#include <unordered_map>

#include "prws/http/target.hpp"
#include "prws/util/text.hpp"

namespace prws::routing {
namespace {

constexpr std::string_view query_separator = " ?";
constexpr std::size_t max_capture_count = 9;
constexpr std::int64_t max_set_memory = 64 << 20;

// $0 is the part of the path that matched.
using Captures = std::array<re2::StringPiece, max_capture_count + 1>;

// A path is any bytes, and an escape can put a line break into it.
RE2::Options get_regex_options() {
  RE2::Options options;
  options.set_encoding(RE2::Options::EncodingLatin1);
  options.set_dot_nl(true);
  options.set_log_errors(false);
  return options;
}

std::unique_ptr<RE2> compile_regex(std::string_view pattern) {
  auto regex = std::make_unique<RE2>(std::string(pattern), get_regex_options());
  if (regex->ok()) return regex;
  throw std::runtime_error(
      fmt::format("invalid regular expression: {}; the syntax is RE2's, which has no lookaround or "
                  "backreference",
                  regex->error()));
}

bool has_dot_segment(std::string_view url) {
  for (std::string_view path = url.substr(0, url.find_first_of("?#")); !path.empty();) {
    if (const std::string_view segment = util::take_until(path, '/');
        segment == "." || segment == "..")
      return true;
  }
  return false;
}

}  // namespace

class RewriteRule {
 public:
  RewriteRule(std::string rule_source, http::Status status, std::string target)
      : source(std::move(rule_source)), status_(status), target_(std::move(target)) {
    std::string_view rest = source;
    const auto take_part = [&] {
      const std::string_view part = rest.substr(0, rest.find(query_separator));
      rest.remove_prefix(std::min(part.size() + query_separator.size(), rest.size()));
      return util::trim_whitespace(part);
    };
    path_regex_ = compile_regex(take_part());
    while (!rest.empty()) add_query_condition(take_part());
    check_patterns();
    check_target();
    check_loop();
  }

  const std::string& get_path_pattern() const { return path_regex_->pattern(); }
  bool is_removal() const { return target_.empty(); }

  std::optional<Rewrite> apply_to(std::string_view path, std::string_view query,
                                  http::Scratch& scratch) const {
    Captures captures;
    int count = 1 + path_regex_->NumberOfCapturingGroups();
    if (!path_regex_->Match({path.data(), path.size()}, 0, path.size(), RE2::UNANCHORED,
                            captures.data(), count))
      return std::nullopt;
    for (const auto& [name, regex] : query_conditions_) {
      const std::optional<std::string_view> value = http::find_query_value(query, name, scratch);
      const int group_count = regex->NumberOfCapturingGroups();
      Captures groups;
      if (!value || !regex->Match({value->data(), value->size()}, 0, value->size(),
                                  RE2::ANCHOR_BOTH, groups.data(), 1 + group_count))
        return std::nullopt;
      std::copy_n(groups.begin() + 1, group_count, captures.begin() + count);
      count += group_count;
    }
    std::string target = expand_target(captures);
    if (target.size() > http::max_head_size) return Rewrite{http::Status::uri_too_long, {}};
    if (has_dot_segment(target)) return Rewrite{http::Status::bad_request, {}};
    return Rewrite{status_, std::move(target)};
  }

  const std::string source;

 private:
  void add_query_condition(std::string_view text) {
    if (text.starts_with('=') || text.find('=') == text.npos)
      throw std::runtime_error(R"(expected NAME=PATTERN after " ?", like '^/a$ ?id=(\d+)')");
    const std::string_view name = util::take_until(text, '=');
    query_conditions_.emplace_back(name, compile_regex(text));
  }

  std::size_t count_captures() const {
    std::size_t count = path_regex_->NumberOfCapturingGroups();
    for (const auto& [name, regex] : query_conditions_) count += regex->NumberOfCapturingGroups();
    return count;
  }

  void check_patterns() const {
    if (count_captures() > max_capture_count) {
      throw std::runtime_error(fmt::format(
          "expected at most {} capturing groups; write others as (?:...)", max_capture_count));
    }
    const std::string& pattern = get_path_pattern();
    if (pattern.find("\\?") != std::string::npos) {
      throw std::runtime_error(
          R"(the pattern is matched against the path alone; match the query like '^/a$ ?id=(\d+)', or write [?] for a %3F)");
    }
    if (pattern.size() > 1 && pattern[0] == '^' &&
        std::isalpha(static_cast<unsigned char>(pattern[1])) != 0)
      throw std::runtime_error("this never matches, because a path begins with /");
  }

  void check_target() const {
    for (std::size_t index = target_.find('$'); index != std::string::npos;
         index = target_.find('$', index + 1)) {
      const auto number = static_cast<std::size_t>(target_[index + 1] - '0');
      if (number <= count_captures()) continue;
      throw std::runtime_error(
          fmt::format("the target may use $0 to ${}, and no variables; write a literal $ as %24",
                      count_captures()));
    }
    const std::size_t authority =
        target_.starts_with('/') && !target_.starts_with("//") ? target_.npos : target_.find("//");
    if (authority != target_.npos &&
        target_.find('$') < target_.find_first_of("/?#", authority + 2))
      throw std::runtime_error("a capture must not be able to change the host: put a / before it");
    if (has_dot_segment(target_))
      throw std::runtime_error("the target must have no . or .. segment");
    if (status_ == http::Status::ok && target_.find('#') != target_.npos)
      throw std::runtime_error("only a redirect can have a #fragment; begin the value with 301");
  }

  // Only a local target with no capture can be followed here.
  void check_loop() const {
    if (status_ == http::Status::ok || target_.starts_with("//") ||
        target_.find('$') != std::string::npos)
      return;
    std::pmr::monotonic_buffer_resource scratch;
    const auto path = http::normalize_path(
        std::string_view(target_).substr(0, target_.find_first_of("?#")), scratch);
    if (path && apply_to(*path, http::get_query(target_), scratch))
      throw std::runtime_error(
          "the target matches the pattern again, which causes a redirect loop");
  }

  // A capture stays text: it cannot begin a query, add a parameter, or make a URL of a path.
  std::string expand_target(const Captures& captures) const {
    std::string result;
    bool is_in_path = true;
    for (std::size_t index = 0; index < target_.size(); ++index) {
      is_in_path &= target_[index] != '?' && target_[index] != '#';
      if (target_[index] != '$') {
        result.push_back(target_[index]);
        continue;
      }
      const re2::StringPiece capture = captures[target_[++index] - '0'];
      const std::string_view text(capture.data(), capture.size());
      result += is_in_path ? http::encode_path_minimally(text) : http::encode_query_value(text);
    }
    if (result.starts_with("//") && !target_.starts_with("//"))
      result.erase(0, std::min(result.find_first_not_of('/'), result.size()) - 1);
    return result;
  }

  const http::Status status_;
  const std::string target_;
  std::unique_ptr<RE2> path_regex_;
  std::vector<std::pair<std::string, std::unique_ptr<RE2>>> query_conditions_;
};

std::shared_ptr<const RewriteRule> compile_rewrite_rule(const std::string& source,
                                                        http::Status status, std::string target) {
  return std::make_shared<const RewriteRule>(source, status, std::move(target));
}

struct RewriteSet::Matcher : RE2::Set {
  using Set::Set;
};

RewriteSet::RewriteSet(const std::vector<std::shared_ptr<const RewriteRule>>& rules) {
  std::unordered_map<std::string_view, std::size_t> indexes;
  for (const auto& rule : rules) {
    const auto [index, is_new] = indexes.try_emplace(rule->source, rules_.size());
    (is_new ? rules_.emplace_back() : rules_[index->second]) = rule;
  }
  std::erase_if(rules_, [](const auto& rule) { return rule->is_removal(); });

  RE2::Options options = get_regex_options();
  options.set_max_mem(max_set_memory);
  matcher_ = std::make_unique<Matcher>(options, RE2::UNANCHORED);
  for (const auto& rule : rules_) matcher_->Add(rule->get_path_pattern(), nullptr);
  if (!matcher_->Compile()) {
    throw std::runtime_error(fmt::format("the {} rewrites of one site need over {} MiB to match",
                                         rules_.size(), max_set_memory >> 20));
  }
}

RewriteSet::~RewriteSet() = default;

std::optional<Rewrite> RewriteSet::find_rewrite(std::string_view path, std::string_view query,
                                                http::Scratch& scratch) const {
  thread_local std::vector<int> candidates;
  RE2::Set::ErrorInfo error{};
  matcher_->Match({path.data(), path.size()}, &candidates, &error);
  if (error.kind != RE2::Set::kNoError) [[unlikely]] {
    candidates.resize(rules_.size());  // the automaton is out of memory, so each rule is tried
    std::iota(candidates.begin(), candidates.end(), 0);
  }
  std::ranges::sort(candidates);
  for (const int index : candidates) {
    if (auto rewrite = rules_[index]->apply_to(path, query, scratch)) return rewrite;
  }
  return std::nullopt;
}

}  // namespace prws::routing
