#include "prws/admin/result_format.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "prws/telemetry/error_log.hpp"
#include "prws/util/text.hpp"

namespace prws::admin {
namespace {

using Row = std::vector<std::string>;

std::string format_cell(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "";
  return value.is_string() ? telemetry::escape_control_characters(value.get<std::string>())
                           : value.dump();
}

std::string format_message(std::string_view message) {
  std::string text;
  while (!message.empty())
    text += telemetry::escape_control_characters(util::take_until(message, '\n')) + '\n';
  return text;
}

std::string align_columns(const std::vector<Row>& rows, const std::vector<bool>& is_number) {
  std::vector<std::size_t> widths(is_number.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += is_number[i] ? fmt::format("{:>{}}  ", row[i], widths[i])
                           : fmt::format("{:<{}}  ", row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace

std::string format_json(const Json& result) {
  return result.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string format_table(const Json& result) {
  if (result.is_string()) return format_message(result.get<std::string>());
  if (result.empty()) return "none\n";

  std::vector<Row> rows;
  if (result.is_object()) {
    const Json flat = result.flatten();
    for (const auto& [pointer, value] : flat.items()) {
      rows.push_back({pointer.substr(1), format_cell(value)});
      std::ranges::replace(rows.back()[0], '/', '.');
    }
    return align_columns(rows, {false, true});
  }

  std::vector<bool> is_number;
  rows.emplace_back();
  for (const auto& [name, value] : result[0].items()) {
    rows[0].push_back(name);
    is_number.push_back(value.is_number());
  }
  for (const Json& object : result) {
    std::ranges::transform(object, std::back_inserter(rows.emplace_back()), format_cell);
  }
  return align_columns(rows, is_number);
}

}  // namespace prws::admin
