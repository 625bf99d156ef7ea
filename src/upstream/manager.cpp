#include "prws/upstream/manager.hpp"

namespace prws::upstream {
namespace {

constexpr Duration unused_group_lifetime = 1min;

}  // namespace

UpstreamManager::UpstreamManager(Dependencies dependencies)
    : context_{{dependencies.shards, dependencies.max_descriptors},
               dependencies.timers.add([this](Instant now) { run_maintenance(now); }),
               std::move(dependencies.wake_connection),
               std::move(dependencies.submit_job)} {}

void UpstreamManager::apply_settings(const routing::Router& router, std::size_t max_sockets) {
  context_.max_sockets = max_sockets;
  const std::lock_guard lock(mutex_);
  auto previous_groups = std::exchange(groups_, {});
  expiry_times_.clear();
  for (const auto& site : router.get_sites()) {
    for (const auto& policy : site->list_upstream_policies()) {
      std::shared_ptr<Group>& group = groups_[policy->upstream_group_id];
      if (group) continue;
      const auto previous = previous_groups.extract(policy->upstream_group_id);
      group = previous ? previous.mapped() : std::make_shared<Group>(policy->upstream, context_);
      group->set_configured(true);
    }
  }
  for (const auto& [id, group] : previous_groups) group->set_configured(false);
}

// A group is missing if it results from rules that only some paths combine, or if a reload has
// removed it since the request was routed. Such a group lasts for as long as requests use it.
std::shared_ptr<Group> UpstreamManager::get_group(const routing::Policy& policy, Instant now) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t id = policy.upstream_group_id;
  std::shared_ptr<Group>& group = groups_[id];
  if (group && !expiry_times_.contains(id)) [[likely]]
    return group;
  if (!group) {
    group = std::make_shared<Group>(policy.upstream, context_);
    group->set_configured(true);
  }
  expiry_times_[id] = now + unused_group_lifetime;
  context_.maintenance_timer.schedule_by(expiry_times_[id]);
  return group;
}

// Returns the next expiry.
Instant UpstreamManager::remove_expired_groups(Instant now) {
  const std::lock_guard lock(mutex_);
  Instant next_time = Instant::max();
  std::erase_if(expiry_times_, [&](const auto& expiry) {
    const auto& [id, time] = expiry;
    if (time > now) {
      next_time = std::min(next_time, time);
      return false;
    }
    groups_.extract(id).mapped()->set_configured(false);
    return true;
  });
  return next_time;
}

std::vector<std::shared_ptr<Group>> UpstreamManager::list_groups() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Group>> groups;
  groups.reserve(groups_.size());
  for (const auto& [id, group] : groups_) groups.push_back(group);
  return groups;
}

void UpstreamManager::run_maintenance(Instant now) {
  Instant next_time = remove_expired_groups(now);
  for (const std::shared_ptr<Group>& group : list_groups())
    next_time = std::min(next_time, group->run_maintenance(now));
  context_.maintenance_timer.schedule_by(std::max(next_time, now + min_maintenance_interval));
}

std::vector<ServerReport> UpstreamManager::get_reports(
    std::span<const std::string> disabled) const {
  std::vector<std::shared_ptr<Group>> groups = list_groups();
  std::ranges::sort(groups, {}, [](const auto& group) { return group->options.urls.front().text; });
  std::vector<ServerReport> reports;
  for (const std::shared_ptr<Group>& group : groups)
    std::ranges::move(group->get_reports(disabled, Clock::now()), std::back_inserter(reports));
  return reports;
}

}  // namespace prws::upstream
