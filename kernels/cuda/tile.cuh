#pragma once

// Scores in registers, and the keys that put them in the contract's order.

#include <cuda_bf16.h>

#include <bit>

#include "kernels/candidate.hpp"
#include "kernels/cuda/geometry.hpp"

namespace lockstep {

/// Two scores, of which the later column is the upper. The arithmetic is PTX, because the compiler
/// takes the pairs of cuda_bf16.h apart and packs them again.
using ScorePair = std::uint32_t;

inline constexpr ScorePair kMaskedPair = 0x10001U * kBf16MinusInfinity;

/// One rounding gives the contract's two: f32 has more than twice the digits of bf16. Every NaN
/// becomes the positive one.
__device__ inline ScorePair sum_of(ScorePair left, ScorePair right) {
  constexpr ScorePair kOnes = 0x3F803F80;
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(left) : "r"(kOnes), "r"(right));
  return left;
}

/// If either is a NaN, the positive NaN.
__device__ inline ScorePair higher_of(ScorePair left, ScorePair right) {
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
}

__device__ inline ScorePair lower_of(ScorePair left, ScorePair right) {
  asm("min.bf16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
}

/// The plain maximum drops a NaN.
__device__ inline ScorePair without_nan(ScorePair pair) {
  asm("max.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(kMaskedPair));
  return pair;
}

/// A Candidate within a span: a level above the complement of a 16-bit column. No two are equal,
/// and none is 0.
using Key = std::uint32_t;

static_assert(kMostSpanColumns <= 1 << 16);

/// From the upper score of a pair. It is level_of(), done in place.
__device__ inline Key key_of(ScorePair pair, int column) {
  const std::uint32_t score = pair & 0xFFFF0000;
  return (static_cast<int>(score) < 0 ? -score : score + (Key{kZeroLevel} << 16)) +
         (0xFFFF - column);
}

/// The key's score, twice.
__device__ inline ScorePair pair_of(Key key) {
  const std::uint32_t level = key & 0xFFFF0000;
  return __byte_perm(static_cast<int>(level) < 0 ? level - (Key{kZeroLevel} << 16) : -level, 0,
                     0x3232);
}

__device__ inline Level level_of_key(Key key) { return static_cast<Level>(key >> 16); }
__device__ inline int column_of_key(Key key) { return static_cast<int>(~key & 0xFFFF); }
__device__ inline bool is_invalid(Key key) { return key >= Key{kInvalidLevel} << 16; }

/// So many threads have a vector each of one panel.
inline constexpr int kPanelThreads = kPanelColumns / kVectorColumns;

/// The first column of this thread's vectors, within their panels.
__device__ inline int column_in_panel() {
  return static_cast<int>(threadIdx.x % kPanelThreads * kVectorColumns);
}

struct alignas(16) ScoreVector {
  static constexpr int kPairs = kVectorColumns / 2;

  ScorePair pairs[kPairs];

  __device__ static ScoreVector masked() {
    return {{kMaskedPair, kMaskedPair, kMaskedPair, kMaskedPair}};
  }
  __device__ static ScoreVector at(const Bf16* first) {
    return std::bit_cast<ScoreVector>(*reinterpret_cast<const uint4*>(first));
  }

  __device__ ScoreVector operator+(ScoreVector other) const {
#pragma unroll
    for (int at = 0; at < kPairs; ++at) other.pairs[at] = sum_of(pairs[at], other.pairs[at]);
    return other;
  }

  /// As the upper score of a pair.
  __device__ ScorePair best() const {
    const ScorePair two = higher_of(higher_of(pairs[0], pairs[1]), higher_of(pairs[2], pairs[3]));
    return higher_of(two, two << 16);
  }
};

/// Some of a span's scores, in one thread's registers. A vector past the span must be masked.
template <int kVectors>
struct Scores {
  ScoreVector vectors[kVectors];
  int columns[kVectors];  ///< The first of each.

  /// The columns from `width` on that share a vector with real ones score -inf too, and so lose to
  /// every real one.
  __device__ void mask_from(int width) {
    if (width % kVectorColumns == 0) return;
    each_pair([&](ScorePair& pair, int vector, int at) {
      const int real = width - columns[vector] - 2 * at;
      if (real <= 1) pair = real == 1 ? __byte_perm(pair, kMaskedPair, 0x7610) : kMaskedPair;
    });
  }

  __device__ void mask_nan() {
    each_pair([](ScorePair& pair, int /*vector*/, int /*at*/) { pair = without_nan(pair); });
  }

  /// The best of the vectors' best scores, each taken at its vector's last column. The thread's
  /// best key is at least this, and less than kVectorColumns above it.
  __device__ Key bound() const {
    Key best = 0;
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector)
      best = max(best, key_of(vectors[vector].best(), columns[vector] + kVectorColumns - 1));
    return best;
  }

  /// A bit for each column that reaches the cut or is a NaN, and for any that ties with the cut in
  /// its own vector. Pair p has the bits p and 16 + p.
  __device__ unsigned reaching(Key cut) {
    const auto as_bf16 = [](ScorePair pair) {
      return __nv_bfloat162(std::bit_cast<__nv_bfloat162_raw>(pair));
    };
    const ScorePair with_ties = pair_of(cut);
    const ScorePair without_ties = pair_of(cut + (1 << 16));
    unsigned bits = 0;
    each_pair([&](ScorePair pair, int vector, int at) {
      const ScorePair least = columns[vector] <= column_of_key(cut) ? with_ties : without_ties;
      bits |= __hgeu2_mask(as_bf16(pair), as_bf16(least)) & 0x10001U << (vector * kPairs + at);
    });
    return bits;
  }

  /// Of one of those bits, as is the next.
  __device__ static unsigned vector_of(unsigned bit) { return bit / kPairs % kVectors; }

  __device__ Key key_at(unsigned bit) const {
    const ScorePair pair = pick<kVectors * kPairs>(
        bit, [this](int at) { return vectors[at / kPairs].pairs[at % kPairs]; });
    const int first = pick<kVectors>(bit / kPairs, [this](int at) { return columns[at]; });
    return key_of(pair << (~bit & 16), first + static_cast<int>(bit % kPairs * 2 + bit / 16));
  }

 private:
  static constexpr int kPairs = ScoreVector::kPairs;
  static_assert(kVectors * kPairs <= 16, "a column has a bit of one word");

  /// `value(index % kCount)`. It selects by halves, since an index would put the scores in memory.
  template <int kCount>
  __device__ static auto pick(unsigned index, const auto& value) {
    decltype(value(0)) left[kCount];
#pragma unroll
    for (int at = 0; at < kCount; ++at) left[at] = value(at);
#pragma unroll
    for (int half = kCount / 2; half > 0; half /= 2) {
#pragma unroll
      for (int at = 0; at < kCount / 2; ++at) {
        if (at < half) left[at] = (index & half) != 0 ? left[at + half] : left[at];
      }
    }
    return left[0];
  }

  __device__ void each_pair(const auto& action) {
#pragma unroll
    for (int pair = 0; pair < kVectors * kPairs; ++pair)
      action(vectors[pair / kPairs].pairs[pair % kPairs], pair / kPairs, pair % kPairs);
  }
};

}  // namespace lockstep
