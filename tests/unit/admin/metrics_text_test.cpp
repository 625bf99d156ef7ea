#include <gmock/gmock.h>

#include "prws/admin/metrics.hpp"

namespace prws::admin {
namespace {

TEST(PrometheusText, LabelValuesAreEscapedAndValidUtf8) {
  Metric metric{"a", "gauge", {"b", "c"}, "Help"};
  metric.add_point({"\"\\\n\té", "\xff."}, 1);
  metric.add_point({"", "d"}, 2);
  EXPECT_EQ(format_prometheus_text({&metric, 1}),
            "# HELP prws_a Help\n# TYPE prws_a gauge\n"
            "prws_a{b=\"\\\"\\\\\\n\té\",c=\"\uFFFD.\"} 1\n"
            "prws_a{b=\"\",c=\"d\"} 2\n");
}

TEST(PrometheusText, HistogramBucketsAreCumulative) {
  Metric metric{"a", "histogram", {"b", "le"}, "Help"};
  metric.add_histogram({"c"}, std::vector<Metric::Bucket>{{500ms, 2}, {Duration::max(), 1}}, 1.5);
  EXPECT_THAT(format_prometheus_text({&metric, 1}),
              testing::EndsWith("prws_a_bucket{b=\"c\",le=\"0.5\"} 2\n"
                                "prws_a_bucket{b=\"c\",le=\"+Inf\"} 3\n"
                                "prws_a_sum{b=\"c\"} 1.5\nprws_a_count{b=\"c\"} 3\n"));
}

}  // namespace
}  // namespace prws::admin
