#pragma once

// A decider's whole launch. It is one warp, which owns the state of its leader's rows: it exchanges
// and merges their proposals, and tells the scorers and the workers what is next.
//
// A row has two numbers: its index in the batch, and `own` among its leader's rows. A `slot` here
// is one of the bias cache, or kMiss or kIdle.

#include "kernels/cuda/bias_service.cuh"
#include "kernels/cuda/merge.cuh"
#include "kernels/cuda/score.cuh"

namespace lockstep {

/// The decider's own shared memory.
struct DecideScratch {
  MergeScratch merge;
  float tickets[kMostRowsLed][kMaxDepth];  ///< The winning ones.
  Row rows[kMostRowsLed];
  int slots[kMostRowsLed];
};

/// If `kFused`, each position is exchanged and merged here; if not, the launch ends with the
/// proposals in the outbox.
template <bool kFused, bool kIsWitnessed, class AnyPolicy>
class RowDecider {
 public:
  __device__ RowDecider(const SelectJob& job, const AnyPolicy& policy, ScoreScratch& scorers,
                        DecideScratch& scratch)
      : job_(job),
        round_(job.round),
        policy_(policy),
        scorers_(scorers),
        scratch_(scratch),
        meetings_(scorers.propose.witness),
        first_stamp_(first_stamp(job)) {}

  __device__ void run() {
    begin();
    if constexpr (kFused) draw_tickets();
#pragma unroll 1
    for (int position = job_.first_position; position < job_.end_position; ++position) {
#pragma unroll 1
      for (int own = 0; leads(own); ++own) decide(own, position);
    }
    if (const int own = lane_id(); leads(own)) {
      store_row(round_, scratch_.rows[own]);
      if (policy_.retires(row_at(job_, own))) retire(job_, row_at(job_, own));
    }
  }

 private:
  __device__ bool leads(int own) const { return row_at(job_, own) < round_.shape.batch; }

  /// Each lane does it for one row.
  __device__ void begin() {
    if (const int own = lane_id(); leads(own)) {
      const Row row = policy_.load(round_, row_at(job_, own), job_.first_position);
      const int cached = round_.slot_after(row.previous);
      const int slot = row.scores() ? cached : kIdle;
      scratch_.rows[own] = row;
      scratch_.slots[own] = slot;
      if (slot != kMiss) tell_slot(own, slot);
      place_order(job_, first_stamp_, row, job_.first_position, slot == kMiss);
    }
    __syncwarp();
    if (lane_id() == 0) use_stamps(job_, first_stamp_);
  }

  /// While the first shortlists are made.
  __device__ void draw_tickets() {
    const int position = lane_id() % kMaxDepth;
#pragma unroll 1
    for (int own = lane_id() / kMaxDepth; leads(own); own += kWarpThreads / kMaxDepth) {
      scratch_.tickets[own][position] =
          static_cast<float>(policy_.draw(scratch_.rows[own].keys, position));
    }
    __syncwarp();
  }

  __device__ void decide(int own, int position) {
    WarpPort port(round_.patience);
    Row row = scratch_.rows[own];
    const bool scores = row.scores();
    bool has_waited_in_vain = false;
    if (scratch_.slots[own] == kMiss) {
      has_waited_in_vain = !await_workers(job_, first_stamp_ + position);
      if (lane_id() == 0) tell_slot(own, kMiss);
    }
    const float ticket = kFused ? scratch_.tickets[own][position] : 0;
    WarpProposal mine{scores ? take_proposal() : row.stand_in()};
    if (scores && (has_waited_in_vain | scorers_.has_waited_in_vain)) {
      port.give_up({.kind = Stall::kForOwnBlocks});
      cut_off(port, round_, row);
    }
    policy_.send(port, round_, row, position, mine);

    int slot = kIdle;
    if constexpr (kFused) {
      WarpProposal theirs{kNoCandidate};
      policy_.receive(port, round_, row, position, mine, theirs);
      Merge merge(round_, row, ticket, mine.value, theirs.value, scratch_.merge, policy_);
      slot = merge.goes_on() ? merge.slot() : kIdle;
      const bool tells = position + 1 < job_.end_position && lane_id() == 0;
      if (tells && scores && slot != kMiss) tell_slot(own, slot);
      merge.advance(row);
      if (tells) place_order(job_, first_stamp_, row, position + 1, slot == kMiss);
      merge.write_outputs(position);
    }
    __syncwarp();
    if (lane_id() == 0) {
      scratch_.rows[own].catch_up_with(row);
      scratch_.slots[own] = slot;
    }
    __syncwarp();
  }

  /// By one lane.
  __device__ void tell_slot(int own, int slot) const {
    scorers_.slots[own] = slot;
    cuda::ptx::mbarrier_arrive(&scorers_.slot_signals[own]);
  }

  /// Lane i gets the shard's i-th best candidate.
  __device__ Candidate take_proposal() {
    const Shard& shard = round_.shard;
    const int step = job_.tiling.span_columns;
    Candidate best = take_span(shard.first, min(shard.width, step));
#pragma unroll 1
    for (int first = step; first < shard.width; first += step) {
      const Candidate next = take_span(shard.first + first, min(shard.width - first, step));
      best = WarpPort::best_of(std::array{WarpProposal{best}, WarpProposal{next}}).value;
    }
    return best;
  }

  __device__ Candidate take_span(int first_id, int width) {
    Key key = 0;
    const Offer* offer = nullptr;
    do {
      offer = &scorers_.propose.offers[meetings_.parity()];
      meetings_.attend();
      key = offer->best[lane_id()];
    } while (offer->is_in_doubt());
    const Candidate real = make_candidate(level_of_key(key), first_id + column_of_key(key));
    return is_invalid(offer->best[0])   ? kInvalidCandidate
           : column_of_key(key) < width ? real
                                        : kNoCandidate;
  }

  const SelectJob& job_;
  const Round& round_;
  const AnyPolicy& policy_;
  ScoreScratch& scorers_;
  DecideScratch& scratch_;
  Meetings<kIsWitnessed> meetings_;
  Stamp first_stamp_;
};

}  // namespace lockstep
