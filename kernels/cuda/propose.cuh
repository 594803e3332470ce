#pragma once

// Contract steps 2 and 3, for one shard: a team finds its best kSupport candidates.
//
// The kSupport-th best of the groups' bounds is a safe cut, since that many columns reach it. Few
// others do, and those go to the leader, which ranks them by counting. Keys are unique, so a flat
// or masked row is no harder than a sorted one, where kSupport whole vectors pass: a full pool.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "kernels/cuda/port.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/cuda/tile.cuh"

namespace lockstep {

inline constexpr int kPoolKeys = kSupport * kVectorColumns;

/// A block's shared memory for proposing.
struct ProposeScratch {
  /// Each thread's bound, by group, with padding against bank conflicts.
  TileKey thread_bounds[kBlockThreads + 4 * kGroups];
  /// Each entry is sent to every member by the block that owns the group.
  alignas(16) TileKey group_bounds[kGroups];
  TileKey best_bounds[kSupport];

  /// The threads that may hold a column which reaches the cut list their scores here.
  ScoreVector listed_scores[kBlockThreads][kWarpThreads / kVectorColumns];
  int listed_columns[kBlockThreads];
  unsigned listed;  ///< Since the launch began.
  TileKey next_cut;

  /// Only the leader's are used. Any warp of the team adds to the pool; the rest of it is 0.
  alignas(16) TileKey pool[kPoolKeys];
  int offered;
  TileKey best_keys[kSupport];
};

/// Counts through the borrow of a subtraction, which is half the instructions of a comparison.
__device__ inline void count_if_above(TileKey other, TileKey key, int& negated_count) {
  asm("{ .reg .u32 unused; sub.cc.u32 unused, %1, %2; subc.s32 %0, %0, 0; }"
      : "+r"(negated_count)
      : "r"(key), "r"(other));
}

/// The block writes the highest kSupport of `count` keys to `best`, highest first. The keys are
/// padded with zeros to a multiple of 64.
__device__ inline void rank_keys(const TileKey* keys, int count, TileKey* best) {
  constexpr int kHelpers = 4;  // Threads that share one key's comparisons.
  constexpr int kStep = kBlockThreads / kHelpers;
  const int helper = static_cast<int>(threadIdx.x % kHelpers);
#pragma unroll 1
  for (int first = 0; first < count; first += kStep) {
    const TileKey key = keys[first + threadIdx.x / kHelpers];
    int negated[2] = {};
#pragma unroll 1
    for (int first_other = 0; first_other < count; first_other += kStep) {
#pragma unroll
      for (int at = 0; at < kStep / 4; at += kHelpers) {
        const uint4 other = reinterpret_cast<const uint4*>(keys + first_other)[at + helper];
        count_if_above(other.x, key, negated[0]);
        count_if_above(other.y, key, negated[0]);
        count_if_above(other.z, key, negated[1]);
        count_if_above(other.w, key, negated[1]);
      }
    }
    int rank = -negated[0] - negated[1];
    rank += __shfl_xor_sync(kWholeWarp, rank, 1);
    rank += __shfl_xor_sync(kWholeWarp, rank, 2);
    if (helper == 0 && key != 0 && rank < kSupport) best[rank] = key;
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
  /// The team must assemble before the first proposal.
  __device__ Proposer(Team& team, ProposeScratch& scratch) : team_(team), scratch_(scratch) {
    if (threadIdx.x == 0) scratch_.listed = 0;
    empty_pool();
  }

  /// Lane i of the leader's warps gets the shard's i-th best candidate. `bias` may be null.
  __device__ Candidate propose(const Shard& shard, const Bf16* logits, const Bf16* bias,
                               bool skips_nan) {
    Candidate best = kNoCandidate;
#pragma unroll 1
    for (int first = 0; first < shard.width; first += Tile<Team>::kColumns) {
      const int width = shard.width - first;
      Tile<Team> tile(logits + first, bias == nullptr ? nullptr : bias + first, width);
      if (skips_nan) {
        for (ScoreVector& scores : tile.scores) scores.mask_nan();
      }
      const TileKey bound = tile.bound();
      for (TileKey cut = find_cut(bound); cut != kNoCut; cut = rank_pool()) {
        offer(list_threads(tile, bound + (kVectorColumns - 1) >= cut), cut);
      }
      if (Team::member() != 0) continue;
      const Candidate candidate = lane_candidate(shard.first + first, width);
      best = first == 0 ? candidate : sort_bitonic(best_of_both(best, candidate));
    }
    return best;
  }

 private:
  static constexpr TileKey kNoCut = 0;
  static_assert(Tile<Team>::kVectors * kVectorColumns == kWarpThreads &&
                kPoolKeys == kBlockThreads);

  __device__ TileKey find_cut(TileKey thread_bound) {
    namespace cg = cooperative_groups;
    constexpr int kBlockGroups = Tile<Team>::kBlockGroups;
    constexpr int kGroupThreads = Tile<Team>::kGroupThreads;
    const auto place = [](int group, int thread) { return group * (kGroupThreads + 4) + thread; };
    const int thread = static_cast<int>(threadIdx.x);
    scratch_.thread_bounds[place(thread % kBlockGroups, thread / kBlockGroups)] = thread_bound;
    __syncthreads();

    const int group = thread / kGroupThreads;
    const int reader = thread % kGroupThreads;
    const TileKey bound =
        cg::reduce(cg::tiled_partition<kGroupThreads>(cg::this_thread_block()),
                   scratch_.thread_bounds[place(group, reader)], cg::greater<TileKey>());
    if (reader < Team::kBlocks) {
      team_.send(Signal::bounds, reader,
                 scratch_.group_bounds[Team::member() * kBlockGroups + group], bound);
    }
    team_.receive(Signal::bounds, kGroups);
    rank_keys(scratch_.group_bounds, kGroups, scratch_.best_bounds);
    return scratch_.best_bounds[kSupport - 1];
  }

  /// Returns the length of the block's list.
  __device__ int list_threads(const Tile<Team>& tile, bool may_pass) {
    if (may_pass) {
      const unsigned entry = atomicAdd(&scratch_.listed, 1) - listed_before_;
      scratch_.listed_columns[entry] = tile.first_column();
#pragma unroll
      for (int vector = 0; vector < tile.kVectors; ++vector) {
        scratch_.listed_scores[entry][vector] = tile.scores[vector];
      }
    }
    __syncthreads();
    const unsigned length = scratch_.listed - listed_before_;
    listed_before_ += length;
    return static_cast<int>(length);
  }

  /// A warp takes a listed thread, with one of its scores in each lane.
  __device__ void offer(int listed, TileKey cut) {
    const int lane = lane_id();
    const int offset = lane / kVectorColumns * Tile<Team>::kVectorStride + lane % kVectorColumns;
    int sent = 0;
#pragma unroll 1
    for (int entry = threadIdx.x / kWarpThreads; entry < listed; entry += kBlockWarps) {
      const Bf16 score = reinterpret_cast<const Bf16*>(scratch_.listed_scores[entry])[lane];
      const TileKey key = tile_key(score, scratch_.listed_columns[entry] + offset);
      const unsigned passing = __ballot_sync(kWholeWarp, key >= cut);
      int slot = lane == 0 ? Team::reserve(scratch_.offered, __popc(passing)) : 0;
      slot = __shfl_sync(kWholeWarp, slot, 0) + __popc(passing & cuda::ptx::get_sreg_lanemask_lt());
      const bool fits = key >= cut && slot < kPoolKeys;
      if (fits) team_.send(Signal::offers, 0, scratch_.pool[slot], key);
      sent += __popc(__ballot_sync(kWholeWarp, fits));
    }
    team_.finish_offers(sent);
  }

  /// Leaves the pool's best keys in the leader. If the pool overflowed, the kSupport-th best of
  /// what it caught is the next cut, which at least kPoolKeys - kSupport fewer columns reach.
  __device__ TileKey rank_pool() {
    if (Team::member() != 0) {
      team_.receive(Signal::cut, 1);
      return scratch_.next_cut;
    }
    const int offered = scratch_.offered;
    rank_keys(scratch_.pool, min(offered, kPoolKeys), scratch_.best_keys);
    const TileKey cut = offered > kPoolKeys ? scratch_.best_keys[kSupport - 1] : kNoCut;
    empty_pool();
    __syncthreads();
    const int other = static_cast<int>(kBlockThreads - threadIdx.x);
    if (other < Team::kBlocks) team_.send(Signal::cut, other, scratch_.next_cut, cut);
    return cut;
  }

  __device__ void empty_pool() {
    scratch_.pool[threadIdx.x] = 0;
    if (threadIdx.x == 0) scratch_.offered = 0;
  }

  __device__ Candidate lane_candidate(int first_id, int width) const {
    if (level_of_key(scratch_.best_bounds[0]) >= kInvalidLevel) return kInvalidCandidate;
    const TileKey key = scratch_.best_keys[lane_id()];
    if (column_of_key(key) >= width) return kNoCandidate;
    return make_candidate(level_of_key(key), first_id + column_of_key(key));
  }

  Team& team_;
  ProposeScratch& scratch_;
  unsigned listed_before_ = 0;
};

}  // namespace lockstep
