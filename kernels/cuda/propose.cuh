#pragma once

// Contract steps 2 and 3, for one tile: a team's scorers find its best kSupport keys.
//
// The kSupport-th best of the groups' bounds is a safe cut, since that many columns reach it. Few
// others do. Each member offers its best of those to the row's leader, which ranks them. Keys are
// unique, so a flat or masked row is no harder than a sorted one, where kSupport whole vectors
// pass.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "kernels/cuda/rank.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep {

/// A member's shared memory for proposing.
struct ProposeScratch {
  /// Each thread's bound, by group, with padding against bank conflicts.
  TileKey thread_bounds[kScorers + 4 * kGroups];
  /// Sent to every member by the one that owns the group. Tiles use the two in turn: a member can
  /// be one tile ahead of another, but no more, since it needs that one's bounds.
  alignas(16) TileKey group_bounds[2][kGroups];
  alignas(16) TileKey list[kScorers];
  unsigned listed;  ///< Since the launch began.
  TileKey best[kSupport];

  /// Sent to the leader, by members that have its bounds of the same tile. 0 is no offer.
  TileKey offers[kScorers];
  int offer_counts[kClusterBlocks];
  /// For the decider, which has read one by the time that it comes for the other.
  TileKey results[2][kSupport];
};

/// Every scorer of the team must make the same calls.
template <class Team>
class Proposer {
 public:
  /// The team must assemble before the first proposal.
  __device__ Proposer(ProposeScratch& scratch, Signals& signals, const Patience& patience)
      : scratch_(scratch), signals_(signals), patience_(patience) {
    if (threadIdx.x == 0) scratch_.listed = 0;
  }

  /// Gives the leader's decider the tile's best keys, best first, or else one that is invalid.
  __device__ void propose(const Tile<Team>& tile, int leader) {
    const TileKey bound = tile.bound();
    rank_groups(bound);
    const TileKey highest = scratch_.best[0];
    const TileKey cut = scratch_.best[kSupport - 1];
    const bool is_valid = level_of_key(highest) < kInvalidLevel;
    if (is_valid) offer(tile, bound, cut, leader);
    if (Team::member() != leader) return;

    const unsigned turn = take_turn(kResultTurn);
    TileKey* result = scratch_.results[turn];
    if (is_valid) {
      rank_offers(result);
    } else if (threadIdx.x < kSupport) {
      result[threadIdx.x] = highest;
    }
    meet_decider<Team>(signals_, turn);
  }

  /// How many it has proposed, modulo 4.
  [[nodiscard]] __device__ unsigned tiles() const { return turns_ >> kTileShift; }

 private:
  // Registers are short, so `turns_` is three counters: two of one bit at the bottom, which flip,
  // and the tiles in the top two bits, which wrap by themselves.
  static constexpr int kOfferTurn = 0;
  static constexpr int kResultTurn = 1;
  static constexpr int kTileShift = 30;

  /// Flips a bit, and returns what it was.
  __device__ unsigned take_turn(int which) {
    turns_ ^= 1U << which;
    return ~turns_ >> which & 1;
  }

  __device__ void rank_groups(TileKey thread_bound) {
    namespace cg = cooperative_groups;
    constexpr int kBlockGroups = Tile<Team>::kBlockGroups;
    constexpr int kGroupThreads = Tile<Team>::kGroupThreads;
    const auto place = [](unsigned group, unsigned thread) {
      return group * (kGroupThreads + 4) + thread;
    };
    const unsigned thread = threadIdx.x;
    scratch_.thread_bounds[place(thread % kBlockGroups, thread / kBlockGroups)] = thread_bound;
    sync_scorers();

    const unsigned group = thread / kGroupThreads;
    const unsigned reader = thread % kGroupThreads;
    const TileKey bound =
        cg::reduce(cg::tiled_partition<kGroupThreads>(cg::this_thread_block()),
                   scratch_.thread_bounds[place(group, reader)], cg::greater<TileKey>());
    Signal& signal = signals_.bounds[tiles() % 2];
    TileKey* bounds = scratch_.group_bounds[tiles() % 2];
    if (reader < Team::kBlocks) {
      Team::send(signal, reader, bounds[Team::member() * kBlockGroups + group], bound);
    }
    Team::receive(signal, kGroups, tiles() / 2, patience_);
    turns_ += 1U << kTileShift;
    rank_keys(bounds, kGroups, scratch_.best);
    sync_scorers();
  }

  /// Lists the block's columns that reach the cut, as far as they fit, and returns their number.
  __device__ int list_columns(const Tile<Team>& tile, TileKey bound, TileKey cut) {
    if (bound + (kVectorColumns - 1) >= cut) {
      unsigned bits = tile.reaching(cut);
      unsigned place;
      // In PTX, or the compiler would first add up the warp's few calls, which takes longer.
      asm volatile("atom.relaxed.cta.shared.add.u32 %0, [%1], %2;"
                   : "=r"(place)
                   : "r"(shared_address(&scratch_.listed)), "r"(__popc(bits))
                   : "memory");
#pragma unroll 1
      while (bits != 0) {
        const int bit = 31 - __clz(static_cast<int>(bits));
        TileKey key = tile.key_at(bit);
        asm volatile("" : "+r"(key));  // It is worked out while the place is still on its way.
        const unsigned entry = place++ - listed_;
        if (entry < kScorers) scratch_.list[entry] = key;
        bits = entry < kScorers ? bits ^ 1U << bit : 0;
      }
    }
    sync_scorers();
    const unsigned count = scratch_.listed - listed_;
    listed_ += count;
    return static_cast<int>(count);
  }

  /// If the list overflows, the kSupport-th best of what it caught is the next cut, which over 200
  /// fewer columns reach. So the time is bounded for any row.
  __device__ void offer(const Tile<Team>& tile, TileKey bound, TileKey cut, int leader) {
    const TileKey* keys = scratch_.list;
    int count = 0;
    while (true) {
      count = list_columns(tile, bound, cut);
      if (count <= kSupport) break;
      if (threadIdx.x >= count) scratch_.list[threadIdx.x] = 0;
      sync_scorers();
      rank_keys(scratch_.list, min(count, kScorers), scratch_.best);
      sync_scorers();
      cut = scratch_.best[kSupport - 1];
      if (count > kScorers) continue;
      keys = scratch_.best;
      count = kSupport;
      break;
    }
    const int thread = static_cast<int>(threadIdx.x);
    if (thread < kSupport) {
      Team::send(signals_.offers, leader, scratch_.offers[Team::member() * kSupport + thread],
                 thread < count ? keys[thread] : 0);
    } else if (thread == kSupport) {
      Team::send(signals_.offers, leader, scratch_.offer_counts[Team::member()], count);
    }
  }

  /// Warp m moves member m's offers next to the others'.
  __device__ void rank_offers(TileKey* result) {
    Team::receive(signals_.offers, Team::kBlocks * (kSupport + 1), take_turn(kOfferTurn),
                  patience_);
    const int lane = lane_id();
    const int member = static_cast<int>(threadIdx.x / kWarpThreads);
    const TileKey key = member < Team::kBlocks ? scratch_.offers[threadIdx.x] : 0;
    const int count = lane < Team::kBlocks ? scratch_.offer_counts[lane] : 0;
    const int before = __reduce_add_sync(kWholeWarp, lane < member ? count : 0);
    const int total = __reduce_add_sync(kWholeWarp, count);
    if (key != 0) scratch_.list[before + lane] = key;
    if (threadIdx.x >= total) scratch_.list[threadIdx.x] = 0;
    sync_scorers();
    rank_keys(scratch_.list, total, result);
  }

  ProposeScratch& scratch_;
  Signals& signals_;
  const Patience& patience_;
  unsigned listed_ = 0;  ///< Since the launch began.
  unsigned turns_ = 0;
};

}  // namespace lockstep
