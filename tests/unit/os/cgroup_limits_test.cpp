#include <gmock/gmock.h>

#include "../../support.hpp"
#include "prws/os/machine.hpp"

namespace prws::test {
namespace {

TEST(CgroupLimits, V2UsesTheLowestLimitOfAnyAncestor) {
  const TemporaryDirectory root;
  root.write_file("proc/self/cgroup", "0::/a/b\n");
  root.write_file("sys/fs/cgroup/a/cpu.max", "150000 100000\n");
  root.write_file("sys/fs/cgroup/a/memory.max", "max\n");
  root.write_file("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  root.write_file("sys/fs/cgroup/a/b/memory.max", "1000\n");
  EXPECT_EQ(os::read_cgroup_limits(root.path).cores, 1.5);
  EXPECT_EQ(os::read_cgroup_limits(root.path).memory, 1000);
}

TEST(CgroupLimits, V1ContainerReadsItsLimitsAtTheMountRoot) {
  const TemporaryDirectory root;
  root.write_file("proc/self/cgroup", "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n");
  root.write_file("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.write_file("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(os::read_cgroup_limits(root.path).cores, std::nullopt);
  root.write_file("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(os::read_cgroup_limits(root.path).cores, 3);
}

}  // namespace
}  // namespace prws::test
