#include "rig/bench/measurement.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

/// A rows.csv of two repetitions, with the `separator` in place of each bar.
std::string rows_with(char separator, const std::string& first, const std::string& second) {
  std::string text = "step|batch|depth|rep|floor_us|workload|vocab|us_per_round|my note\r\n";
  text += "fused|4|5|0|5|cached|600|" + first + "|\"cold, slow; \"\"odd\"\"\"\r\n||||||||\r\n";
  text += "fused|4|5|1|5|cached|600|" + second + "|\r\n";
  std::ranges::replace(text, '|', separator);
  return text;
}

TEST(BenchRows, ReadTheSameWithAnySeparatorAndDecimalMark) {
  for (const std::string& text :
       {rows_with(',', "28.125", "27.0625"), rows_with(',', "\"28,125\"", "\"27,0625\""),
        rows_with(';', "28.125", "27.0625"), rows_with(';', "28,125", "27,0625"),
        rows_with('\t', "28.125", "27.0625"), rows_with('\t', "28,125", "2,70625E+01")}) {
    EXPECT_EQ(to_rows(from_rows(text)),
              to_rows({{"fused",
                        {4, 5},
                        600,
                        "cached",
                        0,
                        {{.microseconds = 28.125, .floor_microseconds = 5},
                         {.microseconds = 27.0625, .floor_microseconds = 5}}}}))
        << text;
  }
}

TEST(BenchRows, TakeAPointBetweenCommasForADecimalPoint) {
  EXPECT_EQ(from_rows(rows_with(',', "28.125", "27.125")).at(0).warm_times(), std::vector{27.125});
}

TEST(BenchRows, NeverTakeThousandsForDecimals) {
  const std::vector<std::pair<std::string, std::string>> files{
      {rows_with('\t', "1,234", "987"), "'1,234' may be decimals or thousands"},
      {rows_with(';', "987", "1.234"), "'1.234' may be decimals or thousands"},
      {rows_with(',', "\"1,234\"", "987"), "'1,234' may be decimals or thousands"},
      {rows_with(';', "987,5", "1.234"), "line 4: us_per_round is '1.234', after '987,5'"},
      {rows_with(';', "1.234,5", "987"), "line 2: us_per_round must be a number without thousands"},
      {rows_with(';', "3.539.596", "987"), "without thousands separators, not '3.539.596'"},
      {rows_with(',', "28,125", "27"), "line 2: it has 10 fields, not 9"},
  };
  for (const auto& file : files) EXPECT_TRUE(refuses([&] { from_rows(file.first); }, file.second));
}

}  // namespace
}  // namespace lockstep::test
