#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/portable.hpp"

namespace lockstep {

/// A bijection that spreads every input bit over the output, with SplitMix64's constants.
LOCKSTEP_HD constexpr std::uint64_t mix64(std::uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// The same in 32 bits, which vectorises well, with MurmurHash3's constants.
LOCKSTEP_HD constexpr std::uint32_t mix32(std::uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6B;
  x = (x ^ (x >> 13)) * 0xC2B2AE35;
  return x ^ (x >> 16);
}

/// Hashes a sequence of integers.
template <class... Parts>
LOCKSTEP_HD constexpr std::uint64_t hash_of(Parts... parts) {
  std::uint64_t state = 0;
  ((state = mix64(state ^ static_cast<std::uint64_t>(parts))), ...);
  return state;
}

/// Tells accidentally different bytes apart. It is no defence against forgery.
inline std::uint64_t fingerprint(std::span<const std::byte> bytes) {
  std::uint64_t state = mix64(bytes.size());
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(state)) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof(word), bytes.size() - at));
    state = mix64(state ^ word);
  }
  return state;
}

}  // namespace lockstep
