#pragma once

#include <map>
#include <type_traits>

#include "prws/config/options.hpp"
#include "prws/config/types.hpp"

// Builds a row of the option table from a value type and the field that the option sets.
namespace prws::config {

template <class Target>
constexpr Scope target_scope = std::is_same_v<Target, Settings>                     ? Scope::server
                               : std::is_same_v<Target, routing::VirtualHostConfig> ? Scope::site
                                                                                    : Scope::path;

// A Field that is a vector of Value takes a list. Throws Error.
template <class Field, class Value>
Field parse_field(const Type<Value>& type, const Assignment& assignment) {
  if constexpr (std::is_same_v<Field, std::vector<Value>>) {
    return type.parse_list(assignment);
  } else {
    return static_cast<Field>(type.parse_single(assignment));
  }
}

// `field` is a pointer to a member of Target, or a function that returns a reference to one.
template <class Target, class Value>
Option declare_nested(std::string key, auto field, const Type<Value>& type,
                      std::string default_value, std::string help) {
  using Field = std::remove_reference_t<std::invoke_result_t<decltype(field), Target&>>;
  constexpr bool is_list = std::is_same_v<Field, std::vector<Value>>;
  const auto make_setter = [field, type](const Assignment& assignment, const std::string&) {
    return AnySetter(Setter<Target>([field, value = parse_field<Field>(type, assignment)](
                                        Target& target) { std::invoke(field, target) = value; }));
  };
  return {std::move(key),
          "",
          std::move(default_value),
          std::move(help),
          (is_list ? "a list, each " : "") + type.description,
          target_scope<Target>,
          is_list,
          false,
          make_setter};
}

template <class Target, class Field, class Value>
Option declare(std::string key, Field Target::*field, const Type<Value>& type,
               std::string default_value, std::string help) {
  return declare_nested<Target>(std::move(key), field, type, std::move(default_value),
                                std::move(help));
}

// An option whose members the user names, such as `headers`.
template <class Target, class Field, class Value>
Option declare_table(std::string key, std::string member,
                     std::map<std::string, Field> Target::*field,
                     const Type<std::string>& name_type, const Type<Value>& type,
                     std::string help) {
  const auto make_setter = [=](const Assignment& assignment, const std::string& member_name) {
    return AnySetter(Setter<Target>([field, name = name_type.parse_text(member_name, assignment),
                                     value = parse_field<Field>(type, assignment)](Target& target) {
      (target.*field)[name] = value;
    }));
  };
  return {std::move(key),
          std::move(member),
          "",
          std::move(help),
          type.description + (std::is_same_v<Field, Value> ? "" : ", or a list of those"),
          target_scope<Target>,
          false,
          false,
          make_setter};
}

// For an option that is read only at startup.
inline Option require_restart(Option option) {
  option.needs_restart = true;
  return option;
}

// The rows whose scope is a site or a path.
std::vector<Option> declare_site_options();

// The rows for fixed responses, maintenance, rewrites, and the limits and logs of a path. Where one
// has the key of a server option, it is the one that applies under [sites] and [paths].
std::vector<Option> declare_request_options();

// The rows for the reverse proxy and FastCGI.
std::vector<Option> declare_upstream_options();

// The rows for automatic certificates.
std::vector<Option> declare_acme_options();

}  // namespace prws::config
