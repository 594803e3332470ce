#pragma once

#include <bit>
#include <cstdint>

#include "base/portable.hpp"

namespace lockstep {

/// The bits of a bfloat16.
using Bf16 = std::uint16_t;

inline constexpr Bf16 kBf16Infinity = 0x7F80;
inline constexpr Bf16 kBf16MinusInfinity = 0xFF80;
inline constexpr Bf16 kBf16Nan = 0x7FFF;

LOCKSTEP_HD constexpr float widen(Bf16 value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16);
}

/// Rounds to nearest, ties to even. Subnormals are kept, and a NaN stays one.
LOCKSTEP_HD constexpr Bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return static_cast<Bf16>((bits & 0x7FFFFFFF) > 0x7F800000 ? kBf16Nan : rounded);
}

}  // namespace lockstep
