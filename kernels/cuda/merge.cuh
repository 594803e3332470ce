#pragma once

// Contract steps 2 to 7 on this rank's proposal and the best of its peers', by one warp with a
// candidate in each lane. The next position waits only for the token, so that comes first, and the
// tickets after it.

#include <functional>

#include "kernels/cuda/port.cuh"
#include "kernels/policy.hpp"

namespace lockstep {

/// The warp's shared memory.
struct MergeScratch {
  alignas(16) float2 entries[kSupport];  ///< Each lane's id and weight.
};

/// One position's merge. All outputs of a padding or sticky row are 0.
template <class AnyPolicy>
class Merge {
 public:
  /// Draws the token.
  __device__ Merge(const Round& round, const Row& row, float ticket, Candidate mine,
                   Candidate theirs, MergeScratch& scratch, const AnyPolicy& policy)
      : round_(round),
        row_(row),
        scratch_(scratch),
        policy_(policy),
        ticket_(ticket),
        candidate_(best_of_both(mine, theirs)),
        best_(__shfl_sync(kWholeWarp, max(mine, theirs), 0)) {
    // Every lane looks its own id up, so that the winner's answer is there when the draw is done.
    const int slot = round.slot_after(id_in(candidate_));
    goes_on_ = row.scores() && is_valid_best(level_in(best_));
    wins_ = draw_roughly();
    if (!__any_sync(kWholeWarp, wins_ | !goes_on_)) wins_ = draw_exactly();
    slot_ = __reduce_max_sync(kWholeWarp, wins_ ? slot : kMiss);
  }

  /// Whether the row scores at its next position.
  [[nodiscard]] __device__ bool goes_on() const { return goes_on_; }
  /// Of the bias that follows the token.
  [[nodiscard]] __device__ int slot() const { return slot_; }

  /// Moves the row on to its next position. It comes before write_outputs().
  __device__ void advance(Row& row) {
    row.settle(level_in(best_));
    if (!row.is_healthy()) return;
    token_ = __reduce_max_sync(kWholeWarp, wins_ ? id_in(candidate_) : 0);
    row.previous = round_.bounded(token_);
  }

  __device__ void write_outputs(int position) const {
    const std::size_t cell = round_.shape.cell(row_.index, position);
    const bool is_healthy = row_.is_healthy();
    const auto place = static_cast<int>(sum_below([](float /*weight*/) { return 1.0F; }));
    const std::size_t at = cell * kSupport + (is_healthy ? place : lane_id());
    round_.outputs.ids[at] = is_healthy ? id_in(candidate_) : 0;
    round_.outputs.q[at] = is_healthy && !row_.is_greedy() ? probability_of(tickets()) : 0;
    if (lane_id() != 0) return;
    round_.outputs.tokens[cell] = token_;
    round_.outputs.error[cell] = row_.error();
  }

 private:
  /// Whether this lane wins, by weights that are quick to compute and put every boundary within
  /// 100 tickets of the true one. No lane does if the ticket is near a boundary, once in 1,000.
  __device__ bool draw_roughly() {
    constexpr float kDoubt = 256;
    const float y = (score_of(level_in(best_)) - score_of(level_in(candidate_))) * row_.scale;
    float weight;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(-y));
    const unsigned total = __reduce_add_sync(kWholeWarp, __float2uint_rn(weight * kTickets));
    const float per_ticket = static_cast<float>(total) * 0x1p-48F;
    share(weight);
    const float below = sum_below(std::identity());
    const bool wins = (below <= (ticket_ - kDoubt) * per_ticket) &
                      (below + weight > (ticket_ + kDoubt) * per_ticket);
    return row_.is_greedy() ? candidate_ == best_ : wins;
  }

  __device__ bool draw_exactly() const {
    __syncwarp();
    const auto own = static_cast<float>(tickets());
    share(own);
    const float ticket = ticket_ - sum_below(std::identity());
    return ticket >= 0 && ticket < own;
  }

  __device__ void share(float weight) const {
    scratch_.entries[lane_id()] = {static_cast<float>(id_in(candidate_)), weight};
    __syncwarp();
  }

  /// Of `term(weight)` over the lanes with a lower id. It is in floats, which hold any id and any
  /// sum of tickets exactly, and which a GPU adds twice as fast as integers, with no predicate.
  __device__ float sum_below(const auto& term) const {
    const auto id = static_cast<float>(id_in(candidate_));
    float sums[2] = {};
#pragma unroll
    for (int pair = 0; pair < kSupport / 2; ++pair) {
      const float4 two = reinterpret_cast<const float4*>(scratch_.entries)[pair];
      sums[0] = __fmaf_rn(__saturatef(id - two.x), term(two.y), sums[0]);
      sums[1] = __fmaf_rn(__saturatef(id - two.z), term(two.w), sums[1]);
    }
    return sums[0] + sums[1];
  }

  __device__ std::uint32_t tickets() const {
    const std::uint32_t weight =
        weight_of(score_of(level_in(best_)), score_of(level_in(candidate_)), row_.scale);
    const std::uint64_t total = (std::uint64_t{__reduce_add_sync(kWholeWarp, weight >> 16)} << 16) +
                                __reduce_add_sync(kWholeWarp, weight & 0xFFFF);
    const auto is_beside_best = [this] {
      return __shfl_xor_sync(kWholeWarp, candidate_, 1) == best_;
    };
    const std::uint32_t own = policy_.tickets(is_beside_best, weight, total);
    const std::uint32_t missing = kTickets - __reduce_add_sync(kWholeWarp, own);
    return candidate_ == best_ ? own + missing : own;
  }

  const Round& round_;
  const Row& row_;
  MergeScratch& scratch_;
  const AnyPolicy& policy_;
  float ticket_;  ///< The winning one.
  Candidate candidate_;
  Candidate best_;
  bool goes_on_ = false;
  bool wins_ = false;
  int token_ = 0;
  int slot_ = 0;
};

}  // namespace lockstep
