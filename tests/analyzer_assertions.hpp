// Models GoogleTest's assertions for clang's static analyser. scripts/lint force-includes this
// header in the tests; no compiled test uses it.
//
// Each real assertion forks the analysis into a passing path and many that format a failure
// message. A few assertions exhaust the analyser's node budget inside GoogleTest, before it reaches
// the rest of the test. Here a failure ends its path, as a failed assert() does.

#pragma once
#pragma GCC system_header

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

namespace prws::test::analyzer {

struct Message {
  template <class Value>
  const Message& operator<<(const Value& /*value*/) const {
    return *this;
  }
};

// Neither is defined, so the analyser assumes nothing about the result of is_match.
[[noreturn]] Message report_failure();
bool is_match(const void* value, const void* matcher);

template <class Comparison, class Left, class Right>
bool compare_values(const Left& left, const Right& right) {
  return Comparison()(left, right);
}

template <class Value, class Matcher>
bool match_value(const Value& value, const Matcher& matcher) {
  return is_match(std::addressof(value), std::addressof(matcher));
}

}  // namespace prws::test::analyzer

// The switch prevents a dangling else.
#define PRWS_ANALYZER_CHECK(condition) \
  switch (0)                           \
  default:                             \
    if (condition)                     \
      ;                                \
    else                               \
      ::prws::test::analyzer::report_failure()
#define PRWS_ANALYZER_COMPARE(comparison, left, right) \
  PRWS_ANALYZER_CHECK(::prws::test::analyzer::compare_values<comparison>(left, right))

// GoogleTest defines a destructor for each TEST_F, so the analyser would examine the fixture's
// destructor once for each test. This only declares it. Define a fixture's destructor in a .cpp
// file, where the analyser examines it once.
#undef GTEST_TEST_
#define GTEST_TEST_(suite, name, fixture, fixture_id)          \
  class GTEST_TEST_CLASS_NAME_(suite, name) : public fixture { \
    ~GTEST_TEST_CLASS_NAME_(suite, name)() override;           \
    void TestBody() override;                                  \
  };                                                           \
  void GTEST_TEST_CLASS_NAME_(suite, name)::TestBody()

#undef EXPECT_TRUE
#undef ASSERT_TRUE
#undef EXPECT_FALSE
#undef ASSERT_FALSE
#undef EXPECT_THAT
#undef ASSERT_THAT
#undef EXPECT_EQ
#undef ASSERT_EQ
#undef EXPECT_NE
#undef ASSERT_NE
#undef EXPECT_LT
#undef ASSERT_LT
#undef EXPECT_LE
#undef ASSERT_LE
#undef EXPECT_GT
#undef ASSERT_GT
#undef EXPECT_GE
#undef ASSERT_GE

#define EXPECT_TRUE(value) PRWS_ANALYZER_CHECK(value)
#define EXPECT_FALSE(value) PRWS_ANALYZER_CHECK(!(value))
#define EXPECT_THAT(value, matcher) \
  PRWS_ANALYZER_CHECK(::prws::test::analyzer::match_value(value, matcher))
#define EXPECT_EQ(left, right) PRWS_ANALYZER_COMPARE(std::equal_to<>, left, right)
#define EXPECT_NE(left, right) PRWS_ANALYZER_COMPARE(std::not_equal_to<>, left, right)
#define EXPECT_LT(left, right) PRWS_ANALYZER_COMPARE(std::less<>, left, right)
#define EXPECT_LE(left, right) PRWS_ANALYZER_COMPARE(std::less_equal<>, left, right)
#define EXPECT_GT(left, right) PRWS_ANALYZER_COMPARE(std::greater<>, left, right)
#define EXPECT_GE(left, right) PRWS_ANALYZER_COMPARE(std::greater_equal<>, left, right)

#define ASSERT_TRUE EXPECT_TRUE
#define ASSERT_FALSE EXPECT_FALSE
#define ASSERT_THAT EXPECT_THAT
#define ASSERT_EQ EXPECT_EQ
#define ASSERT_NE EXPECT_NE
#define ASSERT_LT EXPECT_LT
#define ASSERT_LE EXPECT_LE
#define ASSERT_GT EXPECT_GT
#define ASSERT_GE EXPECT_GE
