#pragma once

// The selector's kernels, as sequences of the stages in this folder.

#include "kernels/cuda/bias_service.cuh"
#include "kernels/cuda/kernel_set.hpp"
#include "kernels/cuda/merge.cuh"
#include "kernels/cuda/propose.cuh"
#include "kernels/cuda/team.cuh"

namespace lockstep {

/// In place of a cache slot, for a row that does not score.
inline constexpr int kIdle = -2;

/// The shared memory of a team's member. The arrays have an entry for each of the team's rows.
struct TeamScratch {
  Signals signals;
  ProposeScratch propose;
  MergeScratch merge;
  /// Where the bias of the row's next position is. The leader sends it to every member.
  int slots[kMaxBatch];
  Row rows[kMaxBatch];  ///< Only the leader's first warp keeps them up to date.
};

/// A team's whole launch. If `kFused`, each position is exchanged and merged here; if not, the
/// launch ends with the proposals in the outbox.
template <class Team, bool kFused, class AnyConduct>
class RowSelector {
 public:
  __device__ RowSelector(const SelectJob& job, const AnyConduct& conduct, Team& team,
                         TeamScratch& scratch, Stamp& stamp)
      : job_(job),
        round_(job.round),
        conduct_(conduct),
        scratch_(scratch),
        stamp_(stamp),
        team_(team),
        proposer_(team, scratch.propose) {}

  /// All of the team's rows pass a position before any goes on to the next, on both ranks and at
  /// the servers. With one order for everyone, no wait can be part of a cycle.
  __device__ void run() {
    load_rows();
#pragma unroll 1
    for (int position = job_.first_position; position < job_.end_position; ++position) {
#pragma unroll 1
      for (int own = 0; row_at(own) < round_.shape.batch; ++own) select(own, position);
    }
    retire_rows();
  }

 private:
  __device__ int row_at(int own) const { return blockIdx.x / Team::kBlocks + own * job_.teams; }

  __device__ void load_rows() {
    prefetch(0, job_.first_position);
    const int own = static_cast<int>(threadIdx.x);
    const bool has_row = row_at(own) < round_.shape.batch;
    if (own == kBlockThreads - 1) stamp_ = arrive(job_);
    if (has_row) {
      const Row row = conduct_.load(round_, row_at(own), job_.first_position);
      scratch_.rows[own] = row;
      scratch_.slots[own] = row.scores() ? round_.slot_after(row.previous) : kIdle;
    }
    Team::assemble();
    if (has_row && Team::member() == 0) {
      place_order(job_, stamp_, scratch_.rows[own], job_.first_position,
                  scratch_.slots[own] == kMiss);
    }
    __syncthreads();
  }

  __device__ void select(int own, int position) {
    const int slot = scratch_.slots[own];
    const bool decides = Team::member() == 0 && threadIdx.x < kWarpThreads;
    bool has_bias = true;
    if (slot == kMiss) {
      if (Team::member() == 0) has_bias = await_servers(job_, stamp_ + position);
      Team::sync();
    }

    Candidate mine = kNoCandidate;
    if (slot != kIdle) {
      mine = proposer_.propose(round_.shard, round_.logits(row_at(own), position),
                               conduct_.bias_row(round_, row_at(own), slot), conduct_.skips_nan());
    }
    if (decides) {
      decide(own, position, {slot == kIdle ? scratch_.rows[own].stand_in() : mine}, has_bias);
    }
    if (row_at(own + 1) < round_.shape.batch) {
      prefetch(own + 1, position);
    } else if (position + 1 < job_.end_position) {
      prefetch(0, position + 1);
    }
    if (kFused && slot != kIdle) team_.receive(Signal::slot, 1);
  }

  /// The leader's first warp: exchange, merge, and tell the team and the servers what is next.
  __device__ void decide(int own, int position, WarpProposal mine, bool has_bias) {
    WarpPort port(round_.patience);
    Row row = scratch_.rows[own];
    const bool scored = row.scores();
    if (!has_bias) {
      port.give_up({.kind = Stall::kForOwnBlocks});
      cut_off(port, round_, row);
    }
    conduct_.send(port, round_, row, position, mine);

    if constexpr (kFused) {
      draw_ticket(row, position, scratch_.merge, conduct_);
      WarpProposal theirs{kNoCandidate};
      conduct_.receive(port, round_, row, position, mine, theirs);
      const Choice choice = merge(round_, row, mine.value, theirs.value, scratch_.merge, conduct_);
      const int slot = row.scores() ? choice.slot : kIdle;
      if (scored && lane_id() < Team::kBlocks) {
        team_.send(Signal::slot, lane_id(), scratch_.slots[own], slot);
      }
      if (lane_id() == 0 && position + 1 < job_.end_position) {
        place_order(job_, stamp_, row, position + 1, slot == kMiss);
      }
      write_outputs(round_, row, position, choice);
    }
    __syncwarp();
    if (lane_id() == 0) scratch_.rows[own] = row;
    __syncwarp();
  }

  /// Logits, unlike the bias, are known before the previous token is.
  __device__ void prefetch(int own, int position) const {
    Tile<Team>::prefetch(round_.logits(row_at(own), position), round_.shard.width);
  }

  __device__ void retire_rows() {
    Team::disband();
    const int own = static_cast<int>(threadIdx.x);
    if (row_at(own) >= round_.shape.batch) return;
    if (Team::member() == 0) store_row(round_, scratch_.rows[own]);
    if (!conduct_.retires(row_at(own), Team::member())) return;
    atomicInc(&round_.state.done[row_at(own)], Team::kBlocks - 1);  // The last wraps it to 0.
  }

  const SelectJob& job_;
  const Round& round_;
  const AnyConduct& conduct_;
  TeamScratch& scratch_;
  Stamp& stamp_;
  Team& team_;
  Proposer<Team> proposer_;
};

template <class Team, bool kFused, class AnyConduct = Conduct>
__device__ void run_job(const SelectJob& job, const AnyConduct& conduct = {}) {
  __shared__ Stamp stamp;
  __shared__ union {
    TeamScratch team;
    ServeScratch server;
  } scratch;

  const int server = static_cast<int>(blockIdx.x) - job.teams * Team::kBlocks;
  if (server < 0) {
    Team team(scratch.team.signals, job.round.patience);
    RowSelector<Team, kFused, AnyConduct>(job, conduct, team, scratch.team, stamp).run();
  } else {
    if (threadIdx.x == 0) stamp = arrive(job);
    __syncthreads();
    serve_bias(job, server, stamp, scratch.server);
  }
}

template <class Team, bool kFused, class AnyConduct>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm)
    select_kernel(const __grid_constant__ SelectJob job,
                  const __grid_constant__ AnyConduct conduct) {
  run_job<Team, kFused>(job, conduct);
}

/// Finishes a position whose mail a link has carried. Each row has a block of one warp.
template <class AnyConduct>
__global__ void merge_kernel(const __grid_constant__ Round round, int position,
                             const __grid_constant__ AnyConduct conduct) {
  __shared__ MergeScratch scratch;
  WarpPort port(round.patience);
  Row row = conduct.load(round, static_cast<int>(blockIdx.x), position);
  WarpProposal mine{
      unseal(conduct.wire().slot(round.mail.outbox, row.index, row.epoch)[lane_id()])};
  WarpProposal theirs{kNoCandidate};
  conduct.receive(port, round, row, position, mine, theirs);
  draw_ticket(row, position, scratch, conduct);
  const Choice choice = merge(round, row, mine.value, theirs.value, scratch, conduct);
  write_outputs(round, row, position, choice);
  __syncwarp();
  if (lane_id() == 0) store_row(round, row);
}

template <class AnyConduct>
KernelSet kernels_with() {
  const auto address = [](auto kernel) { return reinterpret_cast<const void*>(kernel); };
  return {{{address(select_kernel<BlockTeam, false, AnyConduct>),
            address(select_kernel<BlockTeam, true, AnyConduct>)},
           {address(select_kernel<ClusterTeam, false, AnyConduct>),
            address(select_kernel<ClusterTeam, true, AnyConduct>)}},
          address(merge_kernel<AnyConduct>)};
}

}  // namespace lockstep
