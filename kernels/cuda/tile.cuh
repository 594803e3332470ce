#pragma once

// Contract step 1: a team scores a tile of the shard into its registers.

#include "kernels/candidate.hpp"
#include "kernels/cuda/geometry.hpp"

namespace lockstep {

/// A Candidate within a tile: a level above the complement of a 16-bit column. No two are equal.
using TileKey = std::uint32_t;

__device__ inline TileKey tile_key(Bf16 score, int column) {
  return TileKey{level_of(score)} << 16 | (0xFFFF - column);
}

__device__ inline Level level_of_key(TileKey key) { return static_cast<Level>(key >> 16); }
__device__ inline int column_of_key(TileKey key) { return static_cast<int>(~key & 0xFFFF); }

/// Vectors are dealt to this many groups in turn, so that any run of columns spreads over them.
inline constexpr int kGroups = 64;

/// kVectorColumns scores, as packed pairs. The arithmetic is PTX, because the compiler takes the
/// pairs of cuda_bf16.h apart and packs them again.
struct alignas(16) ScoreVector {
  static constexpr int kPairs = kVectorColumns / 2;
  static constexpr std::uint32_t kOnes = 0x3F803F80;
  static constexpr std::uint32_t kMaskedPair = 0x10001U * kBf16MinusInfinity;

  std::uint32_t pairs[kPairs];

  __device__ static ScoreVector masked() {
    return {{kMaskedPair, kMaskedPair, kMaskedPair, kMaskedPair}};
  }

  /// From L2: a computed bias row was written by other SMs during this launch.
  __device__ static ScoreVector load(const Bf16* from) {
    const uint4 bits = __ldcg(reinterpret_cast<const uint4*>(from));
    return {{bits.x, bits.y, bits.z, bits.w}};
  }

  /// One rounding gives the contract's two: f32 has more than twice the digits of bf16.
  __device__ void add(const ScoreVector& other) {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pairs[pair]) : "r"(kOnes), "r"(other.pairs[pair]));
    }
  }

  __device__ void mask_from(int count) {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      if (2 * pair + 1 == count) pairs[pair] = __byte_perm(pairs[pair], kMaskedPair, 0x7610);
      if (2 * pair >= count) pairs[pair] = kMaskedPair;
    }
  }

  /// The plain maximum drops a NaN.
  __device__ void mask_nan() {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      asm("max.bf16x2 %0, %0, %1;" : "+r"(pairs[pair]) : "r"(kMaskedPair));
    }
  }

  /// If any score is a NaN, the positive NaN, whose level is the highest.
  __device__ Bf16 best() const {
    const std::uint32_t pair = higher(higher(pairs[0], pairs[1]), higher(pairs[2], pairs[3]));
    return static_cast<Bf16>(higher(pair, pair >> 16));
  }

 private:
  __device__ static std::uint32_t higher(std::uint32_t left, std::uint32_t right) {
    asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
    return left;
  }
};

/// One thread's part of a tile. All of its vectors belong to one group, and a group to one block.
template <class Team>
struct Tile {
  static constexpr int kVectors = 4;
  static constexpr int kVectorStride = Team::kBlocks * kBlockThreads * kVectorColumns;
  static constexpr int kColumns = kVectors * kVectorStride;
  static constexpr int kBlockGroups = kGroups / Team::kBlocks;
  static constexpr int kGroupThreads = kBlockThreads / kBlockGroups;
  static_assert(kColumns <= 1 << 16, "a column must fit a TileKey");

  ScoreVector scores[kVectors];

  /// Of this thread's first vector.
  __device__ static int first_column() {
    const int thread = static_cast<int>(threadIdx.x);
    const int group = Team::member() * kBlockGroups + thread % kBlockGroups;
    return (thread / kBlockGroups * kGroups + group) * kVectorColumns;
  }

  /// Columns from `width` on score -inf, and so lose to every real one. `bias` may be null.
  __device__ Tile(const Bf16* logits, const Bf16* bias, int width) {
    const int first = first_column();
    ScoreVector addends[kVectors] = {};
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      const int step = vector * kVectorStride;
      const bool is_real = step < width - first;
      scores[vector] = ScoreVector::masked();
      if (is_real && bias != nullptr) addends[vector] = ScoreVector::load(bias + first + step);
      if (is_real) scores[vector] = ScoreVector::load(logits + first + step);
    }
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) scores[vector].add(addends[vector]);
    if (width % kVectorColumns == 0) return;
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      scores[vector].mask_from(width - first - vector * kVectorStride);
    }
  }

  /// The best of the vectors' best scores, each taken at its vector's last column. The thread's
  /// best key is at least this, and less than kVectorColumns above it.
  __device__ TileKey bound() const {
    TileKey best = 0;
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      const int last = first_column() + vector * kVectorStride + kVectorColumns - 1;
      best = max(best, tile_key(scores[vector].best(), last));
    }
    return best;
  }

  /// The team brings a row's first tile of logits into L2, a sector of 64 bytes a thread.
  __device__ static void prefetch(const Bf16* logits, int width) {
    const int column = (Team::member() * kBlockThreads + threadIdx.x) * kVectors * kVectorColumns;
    if (column < width) asm volatile("prefetch.global.L2 [%0];" : : "l"(logits + column));
  }
};

}  // namespace lockstep
