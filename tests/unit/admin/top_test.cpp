#include "prws/admin/top.hpp"

#include <gmock/gmock.h>

namespace prws::admin {
namespace {

std::vector<std::string> render_stages(std::initializer_list<const char*> names) {
  StatsSnapshot snapshot;
  for (const char* name : names) snapshot.stages.emplace_back().name = name;
  TopView view;
  view.before = view.after = parse_snapshot(serialize_snapshot(snapshot));
  return render_top(view, {});
}

auto has_line_with(const char* text) { return testing::Contains(testing::HasSubstr(text)); }

TEST(Top, FinalizeEndsTheMainPath) {
  EXPECT_THAT(render_stages({"accept", "upstream", "send", "finalize", "compress"}),
              testing::AllOf(has_line_with("├ upstream"), has_line_with("├ send"),
                             has_line_with("└ finalize")));
}

TEST(Top, SendEndsTheMainPathOfAServerWithoutFinalize) {
  EXPECT_THAT(render_stages({"accept", "send", "compress"}), has_line_with("└ send"));
}

}  // namespace
}  // namespace prws::admin
