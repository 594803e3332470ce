#pragma once

// The selector's kernels, as sequences of the stages in this folder.
//
// All of a team's rows pass a position before any goes on to the next, on both ranks and at the
// servers. With one order for everyone, no wait can be part of a cycle.

#include <type_traits>

#include "kernels/cuda/decide.cuh"
#include "kernels/cuda/kernel_set.hpp"

namespace lockstep {

struct TeamScratch {
  ScoreScratch scorers;
  DecideScratch decider;
};

template <class Team, bool kFused, class AnyConduct>
__device__ void select_rows(const SelectJob& job, const AnyConduct& conduct, TeamScratch& scratch) {
  const auto has_row = [&job](int own) { return row_at<Team>(job, own) < job.round.shape.batch; };
  scratch.scorers.signals.initialise<Team>(has_row);
  Team::join();
  if (warp_id() < kScorers / kWarpThreads) {
    RowScorer<Team, AnyConduct>(job, conduct, scratch.scorers).run();
  } else {
    RowDecider<Team, kFused, AnyConduct>(job, conduct, scratch.scorers, scratch.decider).run();
  }
  Team::disband();

  const int row = row_at<Team>(job, static_cast<int>(threadIdx.x));
  if (row >= job.round.shape.batch || !conduct.retires(row, Team::member())) return;
  atomicInc(&job.round.state.done[row], Team::kBlocks - 1);  // The last wraps it to 0.
}

/// The same object, at an address that stays in a register. Otherwise the compiler works it out
/// again from the block's number, which is slow to read, before most accesses.
template <class T>
__device__ T& pinned(T& shared) {
  const std::uint32_t address = shared_address(&shared);
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kWholeWarp, address, 0)));
}

template <class Team, bool kFused, class AnyConduct = Conduct>
__device__ void run_job(const SelectJob& job, const AnyConduct& conduct = {}) {
  __shared__ union {
    TeamScratch team;
    ServeScratch server;
  } scratch;

  const int server = static_cast<int>(blockIdx.x) - job.teams * Team::kBlocks;
  if (server < 0) {
    select_rows<Team, kFused>(job, conduct, pinned(scratch.team));
  } else {
    serve_bias<std::conditional_t<Team::kBlocks == 1, LaneCopier, BulkCopier>>(job, server,
                                                                               scratch.server);
  }
}

template <class Team, bool kFused, class AnyConduct>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm)
    select_kernel(const __grid_constant__ SelectJob job,
                  const __grid_constant__ AnyConduct conduct) {
  // compute-sanitizer runs one kernel at a time, and so never a fused one, which needs its peer.
  run_job<std::conditional_t<kFused, Team, Witnessed<Team>>, kFused>(job, conduct);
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
  Merge(round, row, mine.value, theirs.value, scratch, conduct).write_outputs(position);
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
