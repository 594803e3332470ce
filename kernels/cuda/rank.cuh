#pragma once

// A block's scorers put a few keys in order, by comparing each with all.

#include "kernels/cuda/signals.cuh"
#include "kernels/cuda/tile.cuh"

namespace lockstep {

/// The count is a subnormal float, whose bits are the integer. A GPU adds those beside the
/// comparisons, where it would add integers in turns with them.
__device__ inline void count_if_above(Key other, Key key, unsigned& count) {
  asm("{ .reg .pred above; setp.gt.u32 above, %1, %2; @above add.f32 %0, %0, 0f00000001; }"
      : "+r"(count)
      : "r"(other), "r"(key));
}

/// Writes the highest kSupport of `kKeys` keys to `best`, highest first. Zeros are no keys. A
/// barrier of the scorers must come before and after.
template <int kKeys>
__device__ void rank_keys(const Key* keys, Key* best) {
  constexpr int kHelpers = kScorers / kKeys;  // Threads that share one key's comparisons.
  const unsigned helper = threadIdx.x % kHelpers;
  const Key key = keys[threadIdx.x / kHelpers];
  unsigned counts[4] = {};
#pragma unroll(kHelpers == 1 ? 4 : kKeys)
  for (int at = 0; at < kKeys / 4; at += kHelpers) {
    const uint4 others = reinterpret_cast<const uint4*>(keys)[at + helper];
    count_if_above(others.x, key, counts[0]);
    count_if_above(others.y, key, counts[1]);
    count_if_above(others.z, key, counts[2]);
    count_if_above(others.w, key, counts[3]);
  }
  unsigned rank = counts[0] + counts[1] + counts[2] + counts[3];
#pragma unroll
  for (int distance = 1; distance < kHelpers; distance *= 2)
    rank += __shfl_xor_sync(kWholeWarp, rank, distance);
  if (helper == 0 && key != 0 && rank < kSupport) best[rank] = key;
}

/// Takes places in a list in shared memory. threadIdx.y is 0, but it keeps the compiler from first
/// adding up the warp's few calls, which takes longer.
__device__ inline unsigned take_places(unsigned& listed, unsigned count) {
  return atomicAdd(&listed + threadIdx.y, count);
}

/// Keys that any thread may add to, in shared memory.
struct KeyList {
  alignas(16) Key keys[kScorers];
  unsigned count;  ///< Of those that did not fit, too.

  /// By all scorers, of which the first `given` have a key and the others 0. A barrier must follow.
  __device__ void start(Key own, int given) {
    keys[threadIdx.x] = own;
    if (threadIdx.x == 0) count = given;
  }

  /// Adds `key_at(bit)`, which may be 0, for each bit, as far as they fit.
  __device__ void add(unsigned bits, const auto& key_at) {
    unsigned place = take_places(count, __popc(bits));
#pragma unroll 1
    while (bits != 0) {
      const int bit = 31 - __clz(static_cast<int>(bits));
      Key key = key_at(bit);
      asm volatile("" : "+r"(key));  // It is worked out while the place is still on its way.
      if (place >= kScorers) return;
      keys[place++] = key;
      bits ^= 1U << bit;
    }
  }

  /// By all scorers. A barrier must follow. False if the list had overflowed: then the weakest of
  /// `best` is a cut that dozens fewer keys reach, so the tries are bounded for any row.
  __device__ bool rank(Key* best) const {
    sync_scorers();
    const unsigned listed = count;
    if (listed <= kScorers / 4) {
      rank_keys<kScorers / 4>(keys, best);
    } else if (listed <= kScorers / 2) {
      rank_keys<kScorers / 2>(keys, best);
    } else {
      rank_keys<kScorers>(keys, best);
    }
    return listed <= kScorers;
  }
};

}  // namespace lockstep
