#pragma once

// The arithmetic of contract steps 5 to 7. It needs IEEE division and no fused multiply-add,
// which is why the build forbids contraction and fast maths.

#include <cstdint>
#include <type_traits>

#include "kernels/problem.hpp"

namespace lockstep {

inline constexpr std::uint32_t kTickets = 1U << 24;

LOCKSTEP_HD constexpr std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) {
#ifdef __CUDA_ARCH__
  if (!std::is_constant_evaluated()) return __umulhi(a, b);
#endif
  return static_cast<std::uint32_t>((std::uint64_t{a} * b) >> 32);
}

LOCKSTEP_HD constexpr float scale_for(float temperature) { return 0x1.715476p0F / temperature; }

/// About 2^31 * 2^-((best - score) * scale).
LOCKSTEP_HD constexpr std::uint32_t weight_of(float best, float score, float scale) {
  const float y = (best - score) * scale;
  if (!(y < 32)) return 0;
  const auto fixed = static_cast<std::uint32_t>(y * kTickets);
  const std::uint32_t fraction = fixed << 8;
  std::uint32_t power = 219;
  const auto step = [&](std::uint32_t term) { power = term - multiply_high(power, fraction); };
  step(2838);
  step(32755);
  step(330788);
  step(2863360);
  step(20654775);
  step(119194166);
  step(515882496);
  step(1488522236);
  step(2147483648);
  return power >> (fixed >> 24);
}

/// A GPU divides doubles much faster than 64-bit integers. Both operands are exact, so the
/// quotient is wrong only if it was rounded up to a whole number.
LOCKSTEP_HD constexpr std::uint32_t tickets_for(std::uint32_t weight, std::uint64_t total) {
  const std::uint64_t scaled = std::uint64_t{weight} * kTickets;
  const auto tickets =
      static_cast<std::uint32_t>(static_cast<double>(scaled) / static_cast<double>(total));
  return tickets * total > scaled ? tickets - 1 : tickets;
}

LOCKSTEP_HD constexpr float probability_of(std::uint32_t tickets) {
  return static_cast<float>(tickets) * 0x1p-24F;
}

/// The ticket that wins at a position of the round, from Philox4x32-10.
LOCKSTEP_HD constexpr std::uint32_t winning_ticket(const Keys& keys, int position) {
  constexpr std::uint32_t kMultiplierA = 0xD2511F53;
  constexpr std::uint32_t kMultiplierC = 0xCD9E8D57;
  const std::uint64_t absolute = keys.first_position + static_cast<std::uint64_t>(position);
  auto a = static_cast<std::uint32_t>(keys.round);
  auto b = static_cast<std::uint32_t>(keys.round >> 32);
  auto c = static_cast<std::uint32_t>(absolute);
  auto d = static_cast<std::uint32_t>(absolute >> 32) ^ 0x50503301;
  auto key_low = static_cast<std::uint32_t>(keys.seed);
  auto key_high = static_cast<std::uint32_t>(keys.seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const std::uint32_t next_a = multiply_high(kMultiplierC, c) ^ b ^ key_low;
    const std::uint32_t next_c = multiply_high(kMultiplierA, a) ^ d ^ key_high;
    b = kMultiplierC * c;
    d = kMultiplierA * a;
    a = next_a;
    c = next_c;
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return a % kTickets;
}

}  // namespace lockstep
