#pragma once

// The whole launch of a leader's scorers: for each row and position, take its shortlists, wait to
// hear its bias, and propose.

#include "kernels/cuda/propose.cuh"

namespace lockstep {

/// In place of a cache slot, for a row that will not score again in this launch.
inline constexpr int kIdle = -2;

/// What a leader's scorers share, with each other and with its decider.
struct ScoreScratch {
  ProposeScratch propose;
  /// For each of its rows, where the bias of the next position is, and that the decider has said
  /// so. It says the next only once it has the proposal, for which every scorer has read the last.
  int slots[kMostRowsLed];
  Signal slot_signals[kMostRowsLed];
  int live_rows;  ///< No more than the batch. The others get no shortlists.
  bool has_waited_in_vain;
};

/// The leader's `own`-th row.
__device__ inline int row_at(const SelectJob& job, int own) {
  return static_cast<int>(blockIdx.x) + own * job.leaders;
}

template <bool kIsWitnessed, class AnyPolicy>
class RowScorer {
 public:
  __device__ RowScorer(const SelectJob& job, const AnyPolicy& policy, ScoreScratch& scratch)
      : job_(job),
        round_(job.round),
        policy_(policy),
        scratch_(scratch),
        meetings_(scratch.propose.witness),
        tile_(warp_id()) {}

  __device__ void run() {
#pragma unroll 1
    for (int position = job_.first_position; position < job_.end_position; ++position) {
#pragma unroll 1
      for (int own = 0; row_at(job_, own) < scratch_.live_rows; ++own) take_turn(own, position);
    }
  }

 private:
  /// An idle row's entries are taken too, which clears them.
  __device__ void take_turn(int own, int position) {
#pragma unroll 1
    for (int index = 0; index < job_.tiling.spans; ++index) {
      const Span span = Span::at(job_, row_at(job_, own), position, index);
      Proposer proposer(job_, policy_, scratch_.propose, meetings_, span, tile_, await_entry(span));
      if ((idle_rows_ >> own & 1) != 0) continue;
      const int slot = hear_slot(settled(own), position);  // Or sm_120 spills the slot's address.
      if (slot == kIdle) {
        idle_rows_ |= 1U << own;
      } else {
        proposer.propose(policy_.bias_row(round_, span.row, slot));
      }
    }
  }

  /// One that does not come makes the offer invalid.
  __device__ ShortlistEntry await_entry(const Span& span) {
    if (tile_ >= job_.tiling.tiles) return {};
    ShortlistEntry entry = take_entry(span.entries(job_) + threadIdx.x, round_.patience);
    if (__any_sync(kWholeWarp, entry.key == 0)) {
      scratch_.has_waited_in_vain = true;
      entry.key = key_of(kBf16Nan << 16, job_.tiling.column_of(tile_, 0) + lane_id());
    }
    return entry;
  }

  /// It may be heard again for each span.
  __device__ int hear_slot(int own, int position) const {
    await_signal(scratch_.slot_signals[own], (position - job_.first_position) & 1, round_.patience);
    return scratch_.slots[own];
  }

  const SelectJob& job_;
  const Round& round_;
  const AnyPolicy& policy_;
  ScoreScratch& scratch_;
  Meetings<kIsWitnessed> meetings_;
  int tile_;
  unsigned idle_rows_ = 0;  ///< A bit for each of the leader's.
};

}  // namespace lockstep
