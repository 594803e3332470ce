#pragma once

// Contract step 1: a team scores a tile of the shard into its registers.

#include <cuda_bf16.h>

#include <bit>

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

/// kVectorColumns scores, as packed pairs.
struct ScoreVector {
  static constexpr int kPairs = kVectorColumns / 2;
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

  __device__ Bf16 operator[](int index) const {
    return static_cast<Bf16>(pairs[index / 2] >> (index % 2 * 16));
  }

  /// One rounding gives the contract's two: f32 has more than twice the digits of bf16.
  __device__ void add(const ScoreVector& other) {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const __nv_bfloat162_raw sum = __hadd2(as_floats(pairs[pair]), as_floats(other.pairs[pair]));
      pairs[pair] = sum.x | std::uint32_t{sum.y} << 16;
    }
  }

  __device__ void mask_from(int count) {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      if (2 * pair + 1 == count) pairs[pair] = __byte_perm(pairs[pair], kMaskedPair, 0x7610);
      if (2 * pair >= count) pairs[pair] = kMaskedPair;
    }
  }

  /// If any score is a NaN, the positive NaN, whose level is the highest.
  __device__ Bf16 best() const {
    const __nv_bfloat162 pair = __hmax2_nan(__hmax2_nan(as_floats(pairs[0]), as_floats(pairs[1])),
                                            __hmax2_nan(as_floats(pairs[2]), as_floats(pairs[3])));
    return __bfloat16_as_ushort(__hmax_nan(pair.x, pair.y));
  }

 private:
  __device__ static __nv_bfloat162 as_floats(std::uint32_t pair) {
    return __nv_bfloat162_raw{static_cast<Bf16>(pair), static_cast<Bf16>(pair >> 16)};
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
  /// A vector's best score at its last column: a key no higher than that of its best column.
  TileKey bounds[kVectors];

  __device__ static int column(int vector) {
    const int thread = static_cast<int>(threadIdx.x);
    const int group = Team::member() * kBlockGroups + thread % kBlockGroups;
    return vector * kVectorStride + (thread / kBlockGroups * kGroups + group) * kVectorColumns;
  }

  /// Columns from `width` on score -inf, and so lose to every real one. `bias` may be null.
  __device__ Tile(const Bf16* logits, const Bf16* bias, int width) {
    ScoreVector addends[kVectors];
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      const int first = column(vector);
      scores[vector] = first < width ? ScoreVector::load(logits + first) : ScoreVector::masked();
      addends[vector] =
          first < width && bias != nullptr ? ScoreVector::load(bias + first) : ScoreVector{};
    }
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      const int first = column(vector);
      scores[vector].add(addends[vector]);
      if (first < width && width < first + kVectorColumns) scores[vector].mask_from(width - first);
      bounds[vector] = tile_key(scores[vector].best(), first + kVectorColumns - 1);
    }
  }

  __device__ TileKey bound() const {
    return max(max(bounds[0], bounds[1]), max(bounds[2], bounds[3]));
  }

  /// Brings this thread's part of a row of logits into L2.
  __device__ static void prefetch(const Bf16* logits, int width) {
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      if (column(vector) < width) {
        asm volatile("prefetch.global.L2 [%0];" : : "l"(logits + column(vector)));
      }
    }
  }
};

}  // namespace lockstep
