#pragma once

// Contract steps 1 to 3 for one span, by a leader's scorers. A warp has the shortlist of one tile.
//
// They add the bias to the shortlisted logits alone, and rank the heads of the lists. Rounding
// never changes an order, so no other column of a panel scores above its logits' ceiling plus its
// bias's ceiling. That is the panel's hope. The hopes above the weakest of the best are doubts, and
// such panels are read whole. So the answer is exact for any scores, and only the time depends on
// them.

#include "kernels/cuda/rank.cuh"
#include "kernels/cuda/shortlist.cuh"

namespace lockstep {

/// What the scorers show at a meeting.
struct Offer {
  Key best[kSupport];       ///< Best first. If the first is invalid, the others mean nothing.
  Key hopes[kScorerWarps];  ///< Each warp's highest.

  [[nodiscard]] __device__ Key weakest() const { return best[kSupport - 1]; }

  /// By a whole warp. If so, a better offer follows.
  [[nodiscard]] __device__ bool is_in_doubt() const {
    return __any_sync(kWholeWarp,
                      (hopes[lane_id() % kScorerWarps] > weakest()) & !is_invalid(best[0]));
  }
};

/// A thread's part of the panels that are read at a time.
inline constexpr int kDoubtedVectors = 2;
using Doubted = Scores<kDoubtedVectors>;
inline constexpr int kDoubtsRead = kDoubtedVectors * kScorers / kPanelThreads;

/// A leader's shared memory for proposing.
struct ProposeScratch {
  /// A panel that is read next.
  struct Doubt {
    int column;
    Key last_listed;  ///< Of its tile's shortlist.
  };

  KeyList list;
  Doubt doubts[kDoubtsRead];
  unsigned doubt_count;
  Signal witness;
  /// By the parity of the meeting. The decider has read one before it comes for the other.
  Offer offers[2];
};

/// Every scorer must make the same calls.
template <class AnyMeetings, class AnyPolicy>
class Proposer {
 public:
  /// Does all that can be done before the bias is known.
  __device__ Proposer(const SelectJob& job, const AnyPolicy& policy, ProposeScratch& scratch,
                      AnyMeetings& meetings, const Span& span, int tile,
                      const ShortlistEntry& entry)
      : job_(job),
        policy_(policy),
        scratch_(scratch),
        meetings_(meetings),
        span_(span),
        tile_(tile),
        entry_(entry),
        logit_(settled(pair_of(entry.key))),
        bias_at_(settled(in_shard(column_of_key(entry.key)))) {
#pragma unroll
    for (int which = 0; which < kTileVectors; ++which) {
      ceilings_at_[which] =
          settled(job.round.bias.ceiling_of(in_shard(panel_column(which)) / kPanelColumns));
    }
  }

  /// Makes offers until one is beyond doubt. `bias` is the shard's whole row, or null.
  __device__ void propose(const Bf16* bias) {
    rank_heads(bias);
    while (true) {
      const Offer& offer = show_hopes();
      if (!offer.is_in_doubt()) break;
      settle_doubts(offer, bias);
    }
  }

 private:
  /// A column past the span scores -inf with the bias of any valid one.
  __device__ unsigned in_shard(int column) const {
    return span_.first + min(column, span_.width - 1);
  }

  __device__ int panel_column(int which) const {
    return job_.tiling.column_of(tile_, lane_id() + which * kSupport);
  }

  __device__ ScorePair as_counted(ScorePair scores) const {
    return policy_.skips_nan() ? without_nan(scores) : scores;
  }

  __device__ Offer& next_offer() const { return scratch_.offers[meetings_.parity()]; }

  /// Without a bias the shortlists hold the answer, and no panel has hope.
  __device__ void rank_heads(const Bf16* bias) {
    const int tiles = job_.tiling.tiles;
    const bool has_bias = job_.round.bias.rank > 0 && tile_ < tiles;
    Key key = entry_.key;
    unsigned ceilings[kTileVectors] = {};
    if (has_bias) {
      const ScorePair addend = bias[bias_at_] << 16;
#pragma unroll
      for (int which = 0; which < kTileVectors; ++which)
        ceilings[which] = bias[ceilings_at_[which]];
      key = key_of(as_counted(sum_of(logit_, addend)), column_of_key(key));
    }
    const int heads = tiles > kScorerWarps / 2 ? kSupport / 2 : kSupport;
    if (lane_id() < heads) scratch_.list.keys[tile_ * heads + lane_id()] = key;
    tail_ = lane_id() < heads ? 0 : key;
    sync_scorers();
    if (tiles > kScorerWarps / 4) {
      rank_keys<kScorers / 2>(scratch_.list.keys, next_offer().best);
    } else {
      rank_keys<kScorers / 4>(scratch_.list.keys, next_offer().best);
    }
    if (!has_bias) return;
#pragma unroll
    for (int which = 0; which < kTileVectors; which += 2) {
      const ScorePair two = sum_of(entry_.ceilings[which / 2],
                                   __byte_perm(ceilings[which], ceilings[which + 1], 0x5410));
      hopes_[which] = key_of(two << 16, panel_column(which));
      hopes_[which + 1] = key_of(two, panel_column(which + 1));
    }
  }

  /// Completes the next offer, and meets the decider.
  __device__ const Offer& show_hopes() {
    Offer& offer = next_offer();
    Key highest = tail_;
#pragma unroll
    for (const Key hope : hopes_) highest = max(highest, hope);
    highest = __reduce_max_sync(kWholeWarp, highest);
    if (lane_id() == 0) offer.hopes[tile_] = highest;
    if (threadIdx.x == 0) scratch_.doubt_count = 0;
    meetings_.attend();
    return offer;
  }

  /// Ranks the tails of the lists, and some of the panels in doubt. What those add may settle the
  /// doubts about the others.
  __device__ void settle_doubts(const Offer& offer, const Bf16* bias) {
    KeyList& list = scratch_.list;
    const auto start_list = [&] {
      list.start(threadIdx.x < kSupport ? offer.best[threadIdx.x] : 0, kSupport);
      sync_scorers();
    };
    Key cut = offer.weakest();
    list_doubts(cut);
    start_list();

    const Bf16* logits = span_.logits(job_);
    Doubted scores = read_doubted(logits, bias);
    const auto unlisted_key_at = [&](int bit) {
      const Key key = scores.key_at(bit);
      const int column = column_of_key(key);
      if (column >= span_.width) return Key{0};
      const Key last_listed = scratch_.doubts[doubt_of(Doubted::vector_of(bit))].last_listed;
      return key_of(as_counted(logits[column] << 16), column) < last_listed ? key : 0;
    };
    while (true) {
      if (tail_ >= cut) list.add(1, [this](int /*bit*/) { return tail_; });
      if (const unsigned bits = scores.reaching(cut); bits != 0) list.add(bits, unlisted_key_at);
      if (alike(list.rank(next_offer().best))) break;
      sync_scorers();
      if (alike(is_invalid(next_offer().best[0]))) break;
      cut = next_offer().weakest();
      start_list();
    }
    tail_ = 0;
  }

  __device__ void list_doubts(Key cut) {
    const Key last_listed = __shfl_sync(kWholeWarp, entry_.key, kSupport - 1);
    unsigned count = 0;
#pragma unroll
    for (const Key hope : hopes_) count += hope > cut ? 1 : 0;
    if (count == 0) return;
    unsigned place = take_places(scratch_.doubt_count, count);
#pragma unroll
    for (Key& hope : hopes_) {
      if (hope <= cut || place >= kDoubtsRead) continue;
      scratch_.doubts[place++] = {column_of_key(hope), last_listed};
      hope = 0;
    }
  }

  /// The one that this thread reads a vector of.
  __device__ static unsigned doubt_of(int vector) {
    return vector * kSupport + settled(threadIdx.x) / kPanelThreads;
  }

  __device__ Doubted read_doubted(const Bf16* logits, const Bf16* bias) const {
    Doubted scores;
    ScoreVector addends[kDoubtedVectors] = {};
#pragma unroll
    for (int vector = 0; vector < kDoubtedVectors; ++vector) {
      const bool exists = doubt_of(vector) < scratch_.doubt_count;
      const int column = (exists ? scratch_.doubts[doubt_of(vector)].column : kMostSpanColumns) +
                         column_in_panel();
      scores.columns[vector] = column;
      scores.vectors[vector] = ScoreVector::masked();
      if (column >= span_.width) continue;
      scores.vectors[vector] = ScoreVector::at(logits + column);
      addends[vector] = ScoreVector::at(bias + span_.first + column);
    }
#pragma unroll
    for (int vector = 0; vector < kDoubtedVectors; ++vector)
      scores.vectors[vector] = scores.vectors[vector] + addends[vector];
    scores.mask_from(span_.width);
    if (policy_.skips_nan()) scores.mask_nan();
    return scores;
  }

  const SelectJob& job_;
  const AnyPolicy& policy_;
  ProposeScratch& scratch_;
  AnyMeetings& meetings_;
  Span span_;
  int tile_;
  ShortlistEntry entry_;  ///< All zeros in a warp that has no tile.
  ScorePair logit_;
  unsigned bias_at_;  ///< In a bias row, as are the next.
  unsigned ceilings_at_[kTileVectors];
  Key tail_ = 0;                  ///< This thread's key, if it is not ranked yet.
  Key hopes_[kTileVectors] = {};  ///< Of the entry's panels that are not read yet.
};

}  // namespace lockstep
