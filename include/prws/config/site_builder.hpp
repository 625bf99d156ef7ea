#pragma once

#include <map>
#include <string>
#include <vector>

#include "prws/config/option_path.hpp"
#include "prws/routing/virtual_host.hpp"

namespace prws::config {

// Collects the site and path options, and applies the inheritance from the top level to each site.
class SiteBuilder {
 public:
  // The first call must be for the top level.
  void add_setter(const OptionPath& path, AnySetter setter, const std::string& origin);

  // May be called once. Throws Error.
  std::vector<routing::VirtualHostConfig> build_sites(const Settings& settings);

 private:
  // One [sites.NAME] table, or the top level of the file.
  struct Section {
    routing::PathRule& get_rule(const std::string& pattern);

    std::string error_prefix;
    routing::VirtualHostConfig config = {};
    routing::PathRule defaults = {};  // the path options outside any [paths] table
    std::vector<routing::PathRule> rules = {};
    std::map<std::string, std::size_t> rule_indexes = {};  // by normalised pattern
  };

  bool has_top_level_site() const;
  void select_acme_sites();
  void assign_certificates(const Settings& settings);
  void register_hosts(Section& section);

  std::vector<Section> sections_;
  std::map<std::string, std::size_t> section_indexes_;  // by site name
  std::map<std::string, std::string> host_owners_;      // from a host to the name of its site
};

}  // namespace prws::config
