#pragma once

// Made-up logits. Each is a function of seed, round, row, position and column in integers alone,
// so a GPU can make its own at memory speed, and the host and the oracle get the same bits.

#include <bit>
#include <cstdint>

#include "base/bf16.hpp"
#include "base/hash.hpp"

namespace lockstep {

enum class Pattern {
  model,
  frequent,
  ties,
  flat,
  sorted,
  masked,
  striped,
  negative,
  narrow,
  magnitudes,
  outliers,
  strided,
  plateau,
  edges,
  tempered,
  varied,  ///< Each row of each round has one of the others.
};
inline constexpr Pattern kLastPattern = Pattern::varied;

/// The tokens that a model would choose most: one in every run of 2^shift columns, which makes
/// up to 256 in all.
class FrequentTokens {
 public:
  LOCKSTEP_HD constexpr explicit FrequentTokens(int vocab_size) {
    while ((vocab_size >> shift_) > 256) ++shift_;
    count_ = vocab_size >> shift_;
  }

  [[nodiscard]] LOCKSTEP_HD constexpr int count() const { return count_; }

  [[nodiscard]] LOCKSTEP_HD constexpr int operator[](int index) const {
    return (index << shift_) + static_cast<int>((index * 0x9E3779B9U) >> (32 - shift_));
  }

  [[nodiscard]] LOCKSTEP_HD constexpr bool contains(int token) const {
    return static_cast<int>(token >> shift_ < count_) & ((*this)[token >> shift_] == token);
  }

  /// It may also name a token past the last of them.
  LOCKSTEP_HD void for_each_between(int first, int last, const auto& use) const {
    LOCKSTEP_GPU_PRAGMA("unroll 1")
    for (int index = first >> shift_; index <= last >> shift_; ++index) {
      if (const int token = (*this)[index]; token >= first && token <= last) use(token);
    }
  }

 private:
  int shift_ = 1;
  int count_ = 0;
};

LOCKSTEP_HD inline int sum_of_bytes(std::uint32_t word) {
#ifdef __CUDA_ARCH__
  return static_cast<int>(__dp4a(word, 0x01010101U, 0U));
#else
  const std::uint32_t pairs = (word & 0x00FF00FF) + ((word >> 8) & 0x00FF00FF);
  return static_cast<int>((pairs & 0xFFFF) + (pairs >> 16));
#endif
}

/// The contract's whole range, in an order in which neighbours are far apart.
LOCKSTEP_HD constexpr float telling_temperature(std::uint64_t index) {
  constexpr float kTemperatures[16]{1e-6F, 1.0F, 1e6F,  0.1F,  1e-5F, 2.0F,   0.01F, 100.0F,
                                    0.6F,  1e4F, 1e-4F, 0.99F, 5.0F,  0.001F, 0.3F,  0.05F};
  return kTemperatures[index % 16];
}

/// The logits of one position. Every pattern is a setting of one formula without branches, so the
/// loop over columns vectorises. Values are in `unit`s.
struct LogitRow {
  static constexpr std::uint32_t kAlways = 0xFFFFFFFF;

  std::uint32_t key;
  int vocab_size;
  FrequentTokens frequent;
  Bf16 padding = kBf16Nan;  ///< For columns past the vocabulary.
  Bf16 masked = kBf16MinusInfinity;
  float unit = 1.0F / 64;  ///< A power of two.
  int offset = 0;
  int noise_mask = ~0;  ///< The noise is a bell of width 2.3; clearing its low bits makes ties.
  int slope = 0;
  int frequent_boost = 0;
  int stripe_boost = 0;
  int stripe_period = 512;  ///< A power of two.
  int stripe_first = 0;
  int stripe_width = 24;
  int spike_boost = 9 * 64;
  std::uint32_t spike_chance = 0;  ///< Out of 2^32, as is the next.
  std::uint32_t open_chance = kAlways;
  int open_first = 0;  ///< These columns are never masked.
  int open_count = 0;
  int open_boost = 0;

  [[nodiscard]] LOCKSTEP_HD Bf16 operator()(int column) const {
    const std::uint32_t bits = mix32(key ^ (column * 0x9E3779B9U));
    const std::uint32_t chance = bits * 0x2545F491U;
    const int noise = sum_of_bytes(bits) - 510;
    const bool in_stripe = ((column - stripe_first) & (stripe_period - 1)) < stripe_width;
    const bool in_run =
        static_cast<unsigned>(column - open_first) < static_cast<unsigned>(open_count);
    const int value = offset + (noise & noise_mask) + slope * column +
                      frequent_boost * frequent.contains(column) + stripe_boost * in_stripe +
                      open_boost * in_run + spike_boost * (chance < spike_chance);
    // The conversion is exact, and so the same everywhere. A zero gets either sign.
    const std::uint32_t logit =
        std::bit_cast<std::uint32_t>(static_cast<float>(value) * unit) >> 16 |
        (value == 0 ? bits & 0x8000 : 0);
    const bool open = static_cast<int>(chance <= open_chance) | in_run;
    return static_cast<Bf16>(column >= vocab_size ? padding : open ? logit : masked);
  }
};

struct LogitRecipe {
  Pattern pattern = Pattern::model;
  std::uint64_t seed = 0;
  int vocab_size = 0;

  /// A row that is not live is all NaN, which nothing may notice.
  [[nodiscard]] LOCKSTEP_HD constexpr LogitRow row(std::uint64_t round, int row, int position,
                                                   bool live) const {
    const std::uint64_t hash = hash_of(seed, round, row, position);
    const auto variety = static_cast<std::uint32_t>(hash >> 32);
    const auto columns = static_cast<std::uint32_t>(vocab_size);
    const std::uint32_t one_column = LogitRow::kAlways / columns;
    LogitRow logits{static_cast<std::uint32_t>(hash), live ? vocab_size : 0,
                    FrequentTokens(vocab_size)};
    switch (pattern == Pattern::varied ? pattern_of_row(round, row) : pattern) {
      case Pattern::model:
        logits.frequent_boost = 6 * 64;
        logits.spike_chance = 8 * one_column;
        break;
      case Pattern::frequent:
        logits.frequent_boost = 20 * 64;
        break;
      case Pattern::ties:
        logits.noise_mask = -(16 << variety % 5);
        break;
      case Pattern::flat:
        logits.noise_mask = 0;
        logits.offset = (static_cast<int>(variety % 3) - 1) * 200;
        break;
      case Pattern::sorted:
        logits.noise_mask = 0;
        logits.slope = variety % 2 == 0 ? 1 : -1;
        break;
      case Pattern::masked:
        // A few scattered columns, and a run of anything from one column to a few thousand.
        logits.open_chance = variety % 4 * 8 * one_column;
        logits.open_first = static_cast<int>(mix32(variety) % columns);
        logits.open_count = 1 << (variety >> 8) % 14;
        break;
      case Pattern::striped:
        logits.stripe_boost = 16 * 64;
        break;
      case Pattern::negative:
        logits.offset = -12 * 64;
        if (live && variety % 2 == 0) logits.padding = 0;
        break;
      case Pattern::narrow:
        // From 192 to 208, of either sign, where bf16 has whole numbers only.
        logits.offset = (variety % 2 == 0 ? 200 : -200) * 64;
        break;
      case Pattern::magnitudes:
        // The unit is 2^-110 to 2^89, and the best scores lie above, around or below zero.
        logits.unit = std::bit_cast<float>((17 + variety % 200) << 23);
        logits.offset = -static_cast<int>((variety >> 8) % 3) * 440;
        break;
      case Pattern::outliers:
        logits.spike_boost = 1 << (12 + variety % 12);
        logits.spike_chance = 3 * one_column;
        logits.masked = kLowestScore;
        logits.open_chance = (variety >> 8) % 3 == 0 ? 16 * one_column : LogitRow::kAlways / 2;
        logits.open_count = 1;
        break;
      case Pattern::strided:
        logits.stripe_boost = 16 * 64;
        logits.stripe_period = 8 << variety % 9;
        logits.stripe_first = static_cast<int>(variety >> 8);
        logits.stripe_width = 1;
        break;
      case Pattern::plateau:
        logits.noise_mask = 0;
        logits.offset = (static_cast<int>(variety % 3) - 1) * 200;
        logits.spike_boost = 64;
        logits.spike_chance = (variety >> 8) % 32 * one_column;
        break;
      case Pattern::edges:
        // Eight columns at the start, around the middle or at the end, in turn.
        logits.open_first = static_cast<int>((round + row + position) % 3) * (vocab_size - 8) / 2;
        logits.open_count = 8;
        logits.open_boost = 16 * 64;
        break;
      case Pattern::tempered:
        // At every other position the scores are as fine as the temperature, which then matters.
        if (position % 2 == 0) break;
        logits.unit *= std::bit_cast<float>(
            std::bit_cast<std::uint32_t>(telling_temperature(round + row)) & 0x7F800000);
        break;
      case Pattern::varied:
        break;
    }
    return logits;
  }

 private:
  static constexpr Bf16 kLowestScore = 0xFF7F;  ///< What engines mask with, where not with -inf.

  [[nodiscard]] LOCKSTEP_HD constexpr Pattern pattern_of_row(std::uint64_t round, int row) const {
    return static_cast<Pattern>(hash_of(seed, round, row) % static_cast<int>(Pattern::varied));
  }
};

}  // namespace lockstep
