#pragma once

// Contract steps 2 to 7 on both ranks' proposals, by one warp with a candidate in each lane.

#include "kernels/cuda/propose.cuh"
#include "kernels/row.hpp"

namespace lockstep {

/// A lane's share of a position's outputs. All 0 for a padding or sticky row.
struct Choice {
  int place = 0;  ///< Of this lane's id, in ascending order.
  int id = 0;
  std::uint32_t tickets = 0;
  int token = 0;  ///< The same in every lane, as is the next.
  int slot = 0;   ///< Of the bias that follows the token.
};

__device__ inline std::uint32_t share_tickets(Level level, Level best, bool is_best, float scale) {
  const std::uint32_t weight = weight_of(score_of(best), score_of(level), scale);
  const std::uint64_t total = (std::uint64_t{__reduce_add_sync(kWholeWarp, weight >> 16)} << 16) +
                              __reduce_add_sync(kWholeWarp, weight & 0xFFFF);
  const std::uint32_t tickets = tickets_for(weight, total);
  const std::uint32_t missing = kTickets - __reduce_add_sync(kWholeWarp, tickets);
  return is_best ? tickets + missing : tickets;
}

/// Moves the row on to its next position. `ticket` is the winning one.
__device__ inline Choice merge(const Round& round, Row& row, std::uint32_t ticket, Candidate mine,
                               Candidate theirs) {
  const Candidate best = __shfl_sync(kWholeWarp, max(mine, theirs), 0);
  row.settle(level_in(best));
  if (!row.is_healthy()) return {.place = lane_id()};

  const Candidate candidate = best_of_both(mine, theirs);
  Choice choice{.id = id_in(candidate)};
  // Every lane looks its own id up, so that the winner's answer is there when the draw is done.
  const int slot = round.slot_after(choice.id);
  if (!row.is_greedy()) {
    choice.tickets =
        share_tickets(level_in(candidate), level_in(best), candidate == best, row.scale);
  }

  std::uint32_t tickets_before = 0;
#pragma unroll
  for (int lane = 0; lane < kSupport; ++lane) {
    const bool before = __shfl_sync(kWholeWarp, choice.id, lane) < choice.id;
    const std::uint32_t tickets = __shfl_sync(kWholeWarp, choice.tickets, lane);
    choice.place += before;
    tickets_before += before ? tickets : 0;
  }
  const bool wins = row.is_greedy() ? candidate == best : ticket - tickets_before < choice.tickets;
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
