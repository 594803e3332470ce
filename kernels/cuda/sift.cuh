#pragma once

// A worker's first job. The bias of a position depends on the token before it, but the logits do
// not. So the workers sift the logits of all positions at once, a tile at a time, down to
// shortlists.
//
// Threads are put in groups. The kSupport-th best of the groups' bounds is a safe cut, since that
// many columns reach it. Few others do, and only those are ranked. Keys are unique, so a flat or
// masked row is no harder than a sorted one, where kSupport whole vectors pass.

#include "kernels/cuda/rank.cuh"
#include "kernels/cuda/shortlist.cuh"

namespace lockstep {

/// A group is the lanes of a warp that have the same place in their panels.
inline constexpr int kGroups = kScorerWarps * kPanelThreads;

using Tile = Scores<kTileVectors>;

struct SiftScratch {
  alignas(16) Key bounds[kGroups];
  KeyList list;
  Key best[kSupport];
};

template <class AnyPolicy>
class Sifter {
 public:
  __device__ Sifter(const SelectJob& job, const AnyPolicy& policy, SiftScratch& scratch)
      : job_(job), policy_(policy), scratch_(scratch) {}

  __device__ void run(int worker) {
    const Tiling& tiling = job_.tiling;
#pragma unroll 1
    for (int share = worker; share < job_.sharers * tiling.shard_tiles(); share += job_.workers) {
      const int sharer = job_.by_shard_tiles.quotient(share);
      const int tile = share - sharer * tiling.shard_tiles();
      const int span = job_.by_tiles.quotient(tile);
      sift_in_turn(moved_on(Span::at(job_, 0, job_.first_position, span), sharer),
                   tile - span * tiling.tiles);
    }
  }

 private:
  /// The same columns, so many rows later. The next position follows the last row.
  __device__ Span moved_on(Span span, int rows) const {
    const int batch = job_.round.shape.batch;
    const int positions = job_.by_batch.quotient(span.row + rows);
    span.row += rows - positions * batch;
    span.position += positions;
    return span;
  }

  /// The entry whose panels this thread has a vector of. A group then has every kGroups-th vector,
  /// so that any run of columns spreads over the groups.
  __device__ static int own_entry() {
    return static_cast<int>(threadIdx.x % kWarpThreads / kPanelThreads * kScorerWarps +
                            threadIdx.x / kWarpThreads);
  }

  /// One tile of this worker's rows and positions. While one is ranked, the next is on its way.
  __device__ void sift_in_turn(Span span, int tile) {
    Tile logits;
#pragma unroll
    for (int vector = 0; vector < kTileVectors; ++vector) {
      logits.columns[vector] =
          job_.tiling.column_of(tile, own_entry() + vector * kSupport) + column_in_panel();
    }
    load(logits, span);
    const int live_rows = policy_.live_rows(job_.round);
#pragma unroll 1
    while (span.position < job_.end_position) {
      const Span next = moved_on(span, job_.sharers);
      const bool goes_on = next.position < job_.end_position && next.row < live_rows;
      const auto look_ahead = [&] {
        if (goes_on) prefetch(next, tile);
      };
      if (span.row < live_rows) sift(logits, span, tile, look_ahead);
      if (goes_on) load(logits, next);
      if (threadIdx.x == 0) retire(job_, span.row);
      span = next;
    }
  }

  /// They are marked to leave L2 first, since few are read again, and the bias should stay.
  __device__ void load(Tile& logits, const Span& span) const {
    const Bf16* first = span.logits(job_);
    asm("" : "+l"(first));  // Or it is worked out again for each vector.
    const int width = span.position < job_.end_position ? span.width : 0;
#pragma unroll
    for (int vector = 0; vector < kTileVectors; ++vector) {
      const auto* from =
          reinterpret_cast<const uint4*>(first + static_cast<unsigned>(logits.columns[vector]));
      logits.vectors[vector] = logits.columns[vector] < width
                                   ? std::bit_cast<ScoreVector>(__ldcs(from))
                                   : ScoreVector::masked();
    }
  }

  /// A thread asks for half a panel.
  __device__ void prefetch(const Span& span, int tile) const {
    const int column = job_.tiling.column_of(tile, static_cast<int>(threadIdx.x / 2)) +
                       static_cast<int>(threadIdx.x % 2 * kPanelColumns / 2);
    if (column < span.width)
      asm volatile("prefetch.global.L2 [%0];" : : "l"(span.logits(job_) + column));
  }

  /// It calls `meanwhile()` once the logits are there.
  __device__ void sift(Tile& logits, const Span& span, int tile, const auto& meanwhile) {
    logits.mask_from(span.width);
    if (policy_.skips_nan()) logits.mask_nan();
    const ScorePair highest[] = {highest_in_panels(logits, 0), highest_in_panels(logits, 2)};
    rank(logits, meanwhile);
    if (column_in_panel() != 0) return;

    const ScorePair weakest = pair_of(scratch_.best[kSupport - 1]);
    store_entry(span.entries(job_) + (tile * kSupport + own_entry()),
                {.key = scratch_.best[own_entry()],
                 .ceilings = {lower_of(highest[0], weakest), lower_of(highest[1], weakest)}});
  }

  /// In the panels of this vector and the next.
  __device__ static ScorePair highest_in_panels(const Tile& logits, int vector) {
    ScorePair pair =
        __byte_perm(logits.vectors[vector].best(), logits.vectors[vector + 1].best(), 0x7632);
#pragma unroll
    for (int distance = 1; distance < kPanelThreads; distance *= 2)
      pair = higher_of(pair, __shfl_xor_sync(kWholeWarp, pair, distance));
    return pair;
  }

  /// A thread that has an invalid logit lists only its bound, which is invalid too.
  __device__ void rank(Tile& logits, const auto& meanwhile) {
    const Key bound = logits.bound();
    share_groups_bound(bound);
    scratch_.list.start(0, 0);
    sync_scorers();
    meanwhile();
    rank_keys<kGroups>(scratch_.bounds, scratch_.best);
    sync_scorers();
    while (true) {
      const Key cut = scratch_.best[kSupport - 1];
      if (is_invalid(bound)) {
        scratch_.list.add(1, [bound](int /*bit*/) { return bound; });
      } else if (bound + (kVectorColumns - 1) >= cut) {
        scratch_.list.add(logits.reaching(cut), [&](int bit) { return logits.key_at(bit); });
      }
      const bool is_whole = scratch_.list.rank(scratch_.best);
      sync_scorers();
      if (is_whole || is_invalid(scratch_.best[0])) return;
      scratch_.list.start(0, 0);
      sync_scorers();
    }
  }

  __device__ void share_groups_bound(Key bound) {
#pragma unroll
    for (int distance = kPanelThreads; distance < kWarpThreads; distance *= 2)
      bound = max(bound, __shfl_xor_sync(kWholeWarp, bound, distance));
    if (lane_id() < kPanelThreads)
      scratch_.bounds[threadIdx.x / kWarpThreads * kPanelThreads + lane_id()] = bound;
  }

  const SelectJob& job_;
  const AnyPolicy& policy_;
  SiftScratch& scratch_;
};

}  // namespace lockstep
