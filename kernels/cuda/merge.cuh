#pragma once

// Contract steps 2 to 7 on both ranks' proposals, by one warp with a candidate in each lane.

#include "kernels/conduct.hpp"
#include "kernels/cuda/propose.cuh"

namespace lockstep {

/// A lane's share of a position's outputs. All 0 for a padding or sticky row.
struct Choice {
  int place = 0;  ///< Of this lane's id, in ascending order.
  int id = 0;
  std::uint32_t tickets = 0;
  int token = 0;  ///< The same in every lane, as is the next.
  int slot = 0;   ///< Of the bias that follows the token.
};

/// The warp's shared memory.
struct MergeScratch {
  static constexpr int kCountBits = 6;
  /// For each lane: its id, and its tickets above a count of 1.
  alignas(16) uint2 entries[kSupport];
  std::uint32_t ticket;
};

/// Comes before merge(), best while the peer's words are on their way. The result goes through
/// memory so that the compiler can't put the work off until after the wait.
template <class AnyConduct = Conduct>
__device__ void draw_ticket(const Row& row, int position, MergeScratch& scratch,
                            const AnyConduct& conduct = {}) {
  const std::uint32_t ticket = conduct.draw(row.keys, position);
  if (lane_id() == 0) scratch.ticket = ticket;
}

/// The sum of the entries of lower ids: their tickets above their number.
__device__ inline std::uint32_t sum_below(int id, std::uint32_t tickets, MergeScratch& scratch) {
  scratch.entries[lane_id()] = {static_cast<unsigned>(id), tickets << scratch.kCountBits | 1};
  __syncwarp();
  std::uint32_t sums[2] = {};
#pragma unroll
  for (int pair = 0; pair < kSupport / 2; ++pair) {
    const uint4 two = reinterpret_cast<const uint4*>(scratch.entries)[pair];
    if (two.x < static_cast<unsigned>(id)) sums[0] += two.y;
    if (two.z < static_cast<unsigned>(id)) sums[1] += two.w;
  }
  return sums[0] + sums[1];
}

__device__ std::uint32_t share_tickets(const auto& conduct, Candidate candidate, Candidate best,
                                       const auto& runner_up, float scale) {
  const std::uint32_t weight =
      weight_of(score_of(level_in(best)), score_of(level_in(candidate)), scale);
  const std::uint64_t total = (std::uint64_t{__reduce_add_sync(kWholeWarp, weight >> 16)} << 16) +
                              __reduce_add_sync(kWholeWarp, weight & 0xFFFF);
  const std::uint32_t tickets = conduct.tickets(candidate, runner_up, weight, total);
  const std::uint32_t missing = kTickets - __reduce_add_sync(kWholeWarp, tickets);
  return candidate == best ? tickets + missing : tickets;
}

/// Moves the row on to its next position.
template <class AnyConduct = Conduct>
__device__ Choice merge(const Round& round, Row& row, Candidate mine, Candidate theirs,
                        MergeScratch& scratch, const AnyConduct& conduct = {}) {
  const Candidate best = __shfl_sync(kWholeWarp, max(mine, theirs), 0);
  row.settle(level_in(best));
  if (!row.is_healthy()) return {.place = lane_id()};

  const Candidate candidate = best_of_both(mine, theirs);
  Choice choice{.id = id_in(candidate)};
  // Every lane looks its own id up, so that the winner's answer is there when the draw is done.
  const int slot = round.slot_after(choice.id);
  if (!row.is_greedy()) {
    const auto runner_up = [&] { return __shfl_sync(kWholeWarp, min(mine, theirs), 0); };
    choice.tickets = share_tickets(conduct, candidate, best, runner_up, row.scale);
  }

  const std::uint32_t below = sum_below(choice.id, choice.tickets, scratch);
  const std::uint32_t tickets_before = below >> scratch.kCountBits;
  choice.place = below % (1 << scratch.kCountBits);
  const bool wins =
      row.is_greedy() ? candidate == best : scratch.ticket - tickets_before < choice.tickets;
  const int winner = __ffs(__ballot_sync(kWholeWarp, wins)) - 1;
  choice.token = __shfl_sync(kWholeWarp, choice.id, winner);
  choice.slot = __shfl_sync(kWholeWarp, slot, winner);
  row.previous = round.bounded(choice.token);
  return choice;
}

__device__ inline void write_outputs(const Round& round, const Row& row, int position,
                                     const Choice& choice) {
  const std::size_t cell = round.shape.cell(row.index, position);
  round.outputs.ids[cell * kSupport + choice.place] = choice.id;
  round.outputs.q[cell * kSupport + choice.place] = probability_of(choice.tickets);
  if (lane_id() != 0) return;
  round.outputs.tokens[cell] = choice.token;
  round.outputs.error[cell] = row.error();
}

}  // namespace lockstep
