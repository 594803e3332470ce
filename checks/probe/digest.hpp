#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include "base/hash.hpp"
#include "base/portable.hpp"
#include "base/tensor.hpp"

namespace lockstep {

/// What is known of a tensor without its values. Digests of a tensor's parts add up to its own, in
/// any order, so every grid and the CPU give the same.
struct Digest {
  /// Of position-salted mixes of its 64-bit words. A change of one word always changes it, and it
  /// is 0 for a tensor of zeros.
  std::uint64_t sum = 0;
  std::uint32_t nans = 0;
  std::uint32_t plus_infinities = 0;
  std::uint32_t minus_infinities = 0;
  std::uint32_t spare = 0;

  LOCKSTEP_HD void add(const Digest& part) {
    sum += part.sum;
    nans += part.nans;
    plus_infinities += part.plus_infinities;
    minus_infinities += part.minus_infinities;
  }
};

LOCKSTEP_HD constexpr std::uint64_t salted_mix(std::uint64_t word, std::uint64_t position) {
  return word == 0 ? 0 : mix64(word ^ position * 0xD1B54A32D192ED03);
}

/// The IEEE floats in a 64-bit word, as masks over all of them. They are empty for other types.
struct FloatLanes {
  int width = 64;
  std::uint64_t signs = 0;
  std::uint64_t exponents = 0;
  std::uint64_t exponent_ones = 0;  ///< The lowest bit of each exponent.

  static constexpr FloatLanes of(DType type) {
    const auto lanes = [](int bits, int fraction_bits) {
      const std::uint64_t each = ~std::uint64_t{0} / (~std::uint64_t{0} >> (64 - bits));
      const std::uint64_t sign = each << (bits - 1);
      const std::uint64_t one = each << fraction_bits;
      return FloatLanes{bits, sign, sign - one, one};
    };
    switch (type) {
      case DType::f8_e5m2:
        return lanes(8, 2);
      case DType::f16:
        return lanes(16, 10);
      case DType::bf16:
        return lanes(16, 7);
      case DType::f32:
        return lanes(32, 23);
      case DType::f64:
        return lanes(64, 52);
      default:
        return {};
    }
  }

  /// Only an exponent of all ones carries into its sign.
  [[nodiscard]] LOCKSTEP_HD bool are_finite(std::uint64_t word) const {
    return (((word & exponents) + exponent_ones) & signs) == 0;
  }

  LOCKSTEP_HD void count_non_finite(std::uint64_t word, Digest& digest) const {
    LOCKSTEP_GPU_PRAGMA("unroll 1")
    for (int shift = 0; shift < 64; shift += width) {
      const std::uint64_t lane = word & ~std::uint64_t{0} >> (64 - width) << shift;
      if (are_finite(lane)) continue;
      if ((lane & ~(signs | exponents)) != 0) {
        ++digest.nans;
      } else if ((lane & signs) != 0) {
        ++digest.minus_infinities;
      } else {
        ++digest.plus_infinities;
      }
    }
  }
};

inline constexpr std::size_t kWordBytes = sizeof(std::uint64_t);

LOCKSTEP_HD inline void add_word(std::uint64_t word, std::size_t position, const FloatLanes& lanes,
                                 Digest& digest) {
  digest.sum += salted_mix(word, position);
  if (!lanes.are_finite(word)) lanes.count_non_finite(word, digest);
}

/// Loads every `stride`th word of some bytes, from word `first` on. Past their end are zeros. A
/// GPU's time goes to waiting for loads, so all are issued before the first is used.
template <std::size_t kCount>
LOCKSTEP_HD std::array<std::uint64_t, kCount> load_words(const std::byte* data, std::size_t bytes,
                                                         std::size_t first, std::size_t stride) {
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(data) % kWordBytes == 0;
  const std::size_t whole = is_aligned ? bytes / kWordBytes : 0;
  std::array<std::uint64_t, kCount> words{};
  for (std::size_t index = 0; index < kCount; ++index) {
    const std::size_t at = first + index * stride;
    if (at < whole) words[index] = reinterpret_cast<const std::uint64_t*>(data)[at];
  }
  if (whole * kWordBytes == bytes || first + (kCount - 1) * stride < whole) return words;
  for (std::size_t index = 0; index < kCount; ++index) {
    const std::size_t start = (first + index * stride) * kWordBytes;
    if (start < whole * kWordBytes) continue;
    LOCKSTEP_GPU_PRAGMA("unroll 1")
    for (std::size_t byte = 0; byte < kWordBytes && start + byte < bytes; ++byte)
      words[index] |= static_cast<std::uint64_t>(data[start + byte]) << 8 * byte;
  }
  return words;
}

/// The digest of those words, up to the end of the bytes.
LOCKSTEP_HD inline Digest digest_words(const std::byte* data, std::size_t bytes,
                                       const FloatLanes& lanes, std::size_t first = 0,
                                       std::size_t stride = 1) {
  constexpr std::size_t kInFlight = 8;
  Digest digest;
  while (first * kWordBytes < bytes) {
    for (const std::uint64_t word : load_words<kInFlight>(data, bytes, first, stride)) {
      add_word(word, first, lanes, digest);
      first += stride;
    }
  }
  return digest;
}

}  // namespace lockstep
