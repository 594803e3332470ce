#include "base/tensor.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "base/bf16.hpp"
#include "tests/support/files.hpp"

namespace lockstep::test {
namespace {

TEST(Bf16Rounding, GoesToNearestAndTiesToEven) {
  const auto rounded = [](std::uint32_t bits) { return to_bf16(std::bit_cast<float>(bits)); };
  EXPECT_EQ(rounded(0x3F808000), 0x3F80);
  EXPECT_EQ(rounded(0x3F808001), 0x3F81);
  EXPECT_EQ(rounded(0x3F818000), 0x3F82);
  EXPECT_EQ(rounded(0x00018000), 0x0002) << "a subnormal";
  EXPECT_EQ(rounded(0x7F7FFFFF), kBf16Infinity);
  EXPECT_EQ(rounded(0xFF800001), kBf16Nan) << "its payload is all in the low half";
}

TEST(TensorValues, WidenFromHalfPrecision) {
  const Tensor halves({"x", DType::f16, {5}},
                      std::vector<std::uint16_t>{0x3C00, 0x0001, 0xFBFF, 0xFC00, 0x7E00});
  EXPECT_EQ(halves.view().real(0), 1);
  EXPECT_EQ(halves.view().real(1), 0x1p-24F);
  EXPECT_EQ(halves.view().real(2), -65504);
  EXPECT_EQ(halves.view().real(3), -INFINITY);
  EXPECT_TRUE(std::isnan(halves.view().real(4)));
}

TEST(TensorValues, KeepTheSignOfNarrowIntegers) {
  const Tensor narrow({"x", DType::i16, {1}}, std::vector<std::int16_t>{-2});
  EXPECT_EQ(narrow.view().bits(0), ~std::uint64_t{1});
  const Tensor huge({"x", DType::u64, {1}}, std::vector{~std::uint64_t{0}});
  EXPECT_GT(huge.view().integer(0), 0);
  EXPECT_EQ(huge.view().text(0), "18446744073709551615");
}

TEST(TensorValues, DifferInTheSignOfAZero) {
  const Tensor left({"q", DType::f32, {2, 2}}, std::vector{1.F, 1.F, 0.F, 1.F});
  const Tensor right({"q", DType::f32, {2, 2}}, std::vector{1.F, 1.F, -0.F, 2.F});
  EXPECT_EQ(first_difference(left.view(), right.view()), 2);
  EXPECT_EQ(first_difference(left.view(), left.view()), std::nullopt);
  EXPECT_EQ(left.spec.element_name(2), "q[1, 0]");
  EXPECT_NE(left.view().text(2), right.view().text(2));
}

}  // namespace
}  // namespace lockstep::test
