#include "base/json.hpp"

#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

TEST(JsonFromOutside, GivesAnIntegerOnlyWhereItFits) {
  EXPECT_EQ(parse_shallow("[-2147483648, 3.0]").get<std::vector<int>>(),
            (std::vector{std::numeric_limits<int>::min(), 3}));
  EXPECT_EQ(parse_shallow("18446744073709551615").get<std::uint64_t>(), UINT64_MAX);
  for (const char* text : {"4294967296", "18446744073709551615", "1e300", "0.5", "\"1\"", "null"})
    EXPECT_TRUE(refuses([&] { return parse_shallow(text).get<int>(); }, "a whole number")) << text;
  EXPECT_TRUE(refuses([] { return parse_shallow("-1").get<std::size_t>(); }, "it has -1 where"));
}

TEST(JsonFromOutside, NamesTheLineOfAnError) {
  EXPECT_TRUE(refuses([] { parse_shallow("{\r\n\"a\": 1,\r\n}"); }, "parse error at line 3"));
}

TEST(JsonFromOutside, HasLimits) {
  EXPECT_TRUE(parse_shallow(std::string(17, '[') + std::string(17, ']')).is_array());
  EXPECT_TRUE(refuses([] { parse_shallow(std::string(18, '[')); }, "nested too deeply"));
  std::string wide = "{";
  for (int index = 0; index < 1000; ++index) wide += '"' + std::to_string(index) + "\":0,";
  EXPECT_TRUE(refuses([&] { parse_shallow(wide + "\"last\":0}"); }, "too many values"));
  wide.back() = '}';
  EXPECT_EQ(parse_shallow(wide).size(), 1000);
}

}  // namespace
}  // namespace lockstep::test
