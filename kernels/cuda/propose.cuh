#pragma once

// Contract steps 2 and 3, for one shard: a team finds its best kSupport candidates.
//
// The kSupport-th best of the groups' bounds is a safe cut, since that many columns reach it. Few
// others do, and those go to the leader, which ranks them by counting. Keys are unique, so a flat
// or masked row is no harder than a sorted one, where kSupport whole vectors pass: a full pool.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "kernels/cuda/port.cuh"
#include "kernels/cuda/tile.cuh"

namespace lockstep {

inline constexpr int kPoolKeys = kSupport * kVectorColumns;

/// A block's shared memory for proposing.
struct ProposeScratch {
  /// Each thread's bound, by group, with padding against bank conflicts.
  TileKey thread_bounds[kBlockThreads + 4 * kGroups];
  /// Each entry is written into every member by the block that owns the group.
  alignas(16) TileKey group_bounds[kGroups];
  TileKey best_bounds[kSupport];
  /// The leader's alone are used from here on. Any thread of the team adds to the pool.
  alignas(16) TileKey pool[kPoolKeys];
  /// Offers use the counts in turn, so that the idle one can be cleared without another barrier.
  int offered[2];
  TileKey best_keys[kSupport];
};

/// The block writes the highest kSupport of `count` keys to `best`, highest first.
__device__ inline void rank_keys(const TileKey* keys, int count, TileKey* best) {
  constexpr int kHelpers = 4;  // Threads that share one key's comparisons.
  const int helper = static_cast<int>(threadIdx.x % kHelpers);
  for (int first = 0; first < count; first += kBlockThreads / kHelpers) {
    const int index = first + static_cast<int>(threadIdx.x / kHelpers);
    const TileKey key = keys[index];
    int rank = 0;
#pragma unroll 4
    for (int at = helper * 4; at < count; at += kHelpers * 4) {
      const uint4 others = *reinterpret_cast<const uint4*>(keys + at);
      rank += (others.x > key) + (at + 1 < count && others.y > key) +
              (at + 2 < count && others.z > key) + (at + 3 < count && others.w > key);
    }
    rank += __shfl_xor_sync(kWholeWarp, rank, 1);
    rank += __shfl_xor_sync(kWholeWarp, rank, 2);
    if (helper == 0 && index < count && rank < kSupport) best[rank] = key;
  }
  __syncthreads();
}

/// The best kSupport of two lists that are best first, one candidate a lane, in bitonic order.
__device__ inline Candidate best_of_both(Candidate first, Candidate second) {
  return max(first, __shfl_xor_sync(kWholeWarp, second, kSupport - 1));
}

__device__ inline Candidate sort_bitonic(Candidate candidate) {
#pragma unroll
  for (int distance = kSupport / 2; distance > 0; distance /= 2) {
    const Candidate other = __shfl_xor_sync(kWholeWarp, candidate, distance);
    candidate = (lane_id() & distance) == 0 ? max(candidate, other) : min(candidate, other);
  }
  return candidate;
}

/// Every thread of the team must make the same calls.
template <class Team>
class Proposer {
 public:
  /// The team must synchronise before the first proposal.
  __device__ explicit Proposer(ProposeScratch& scratch) : scratch_(scratch) {
    if (threadIdx.x == 0) scratch_.offered[0] = 0;
  }

  /// Lane i of the leader's warps gets the shard's i-th best candidate. `bias` may be null.
  /// The leader must not exit before the team has synchronised again.
  __device__ Candidate propose(const Shard& shard, const Bf16* logits, const Bf16* bias) {
    Candidate best = kNoCandidate;
    for (int first = 0; first < shard.width; first += Tile<Team>::kColumns) {
      const int width = shard.width - first;
      const Tile<Team> tile(logits + first, bias == nullptr ? nullptr : bias + first, width);
      rank_groups(tile);
      rank_columns(tile, scratch_.best_bounds[kSupport - 1]);
      if (Team::member() != 0) continue;
      const Candidate candidate = lane_candidate(shard.first + first, width);
      best = first == 0 ? candidate : sort_bitonic(best_of_both(best, candidate));
    }
    return best;
  }

 private:
  /// Leaves the best groups' bounds in every member.
  __device__ void rank_groups(const Tile<Team>& tile) {
    namespace cg = cooperative_groups;
    constexpr int kBlockGroups = Tile<Team>::kBlockGroups;
    constexpr int kGroupThreads = Tile<Team>::kGroupThreads;
    const auto place = [](int group, int thread) { return group * (kGroupThreads + 4) + thread; };
    const int thread = static_cast<int>(threadIdx.x);
    scratch_.thread_bounds[place(thread % kBlockGroups, thread / kBlockGroups)] = tile.bound();
    __syncthreads();

    const int group = thread / kGroupThreads;
    const int reader = thread % kGroupThreads;
    const TileKey bound =
        cg::reduce(cg::tiled_partition<kGroupThreads>(cg::this_thread_block()),
                   scratch_.thread_bounds[place(group, reader)], cg::greater<TileKey>());
    if (reader < Team::kBlocks) {
      Team::in(reader, scratch_.group_bounds[Team::member() * kBlockGroups + group]) = bound;
    }
    Team::sync();
    rank_keys(scratch_.group_bounds, kGroups, scratch_.best_bounds);
  }

  /// Leaves the tile's best keys in the leader. If the pool overflows, the kSupport-th best of
  /// what it caught is a higher cut, which at least kPoolKeys - kSupport fewer columns reach.
  __device__ void rank_columns(const Tile<Team>& tile, TileKey cut) {
    while (true) {
      int& offered = Team::in(0, scratch_.offered[turn_]);
      offer(tile, cut, offered);
      Team::sync();
      const int count = offered;
      turn_ ^= 1;
      if (Team::member() == 0) {
        if (threadIdx.x == 0) scratch_.offered[turn_] = 0;
        rank_keys(scratch_.pool, min(count, kPoolKeys), scratch_.best_keys);
      }
      if (count <= kPoolKeys) return;
      Team::sync();
      cut = Team::in(0, scratch_.best_keys[kSupport - 1]);
    }
  }

  __device__ void offer(const Tile<Team>& tile, TileKey cut, int& offered) {
    const auto key = [&](int vector, int index) {
      return tile_key(tile.scores[vector][index], tile.column(vector) + index);
    };
    std::uint32_t passed = 0;
#pragma unroll
    for (int vector = 0; vector < tile.kVectors; ++vector) {
      if (tile.bounds[vector] + (kVectorColumns - 1) < cut) continue;
#pragma unroll
      for (int index = 0; index < kVectorColumns; ++index) {
        if (key(vector, index) >= cut) passed |= 1U << (vector * kVectorColumns + index);
      }
    }
    if (passed == 0) return;

    TileKey* pool = &Team::in(0, scratch_.pool[0]);
    int slot = atomicAdd(&offered, __popc(passed));
#pragma unroll
    for (int vector = 0; vector < tile.kVectors; ++vector, passed >>= kVectorColumns) {
      if (passed % (1U << kVectorColumns) == 0) continue;
#pragma unroll
      for (int index = 0; index < kVectorColumns; ++index) {
        if ((passed >> index & 1) != 0 && slot < kPoolKeys) pool[slot++] = key(vector, index);
      }
    }
  }

  __device__ Candidate lane_candidate(int first_id, int width) const {
    if (level_of_key(scratch_.best_bounds[0]) >= kInvalidLevel) return kInvalidCandidate;
    const TileKey key = scratch_.best_keys[lane_id()];
    if (column_of_key(key) >= width) return kNoCandidate;
    return make_candidate(level_of_key(key), first_id + column_of_key(key));
  }

  ProposeScratch& scratch_;
  int turn_ = 0;
};

}  // namespace lockstep
