#pragma once

// The selector's kernels, as sequences of the stages in this folder. On the peer link a round is
// one launch, whose grid has leaders and workers. No position can begin before the token of the
// last is drawn, so a round's time is that chain, and all that can be done beside it is the
// workers':
//
//   sift.cuh           workers sift the logits of every position down to shortlists
//   bias_service.cuh   then they compute the bias rows that the cache lacks
//
// A leader has 256 scorers and one more warp, the decider. A position goes through:
//
//   score.cuh          the scorers take its shortlists, and hear where its bias is
//   propose.cuh        they add the bias to the shortlists, and prove their best 32
//   decide.cuh         the decider exchanges those with the peers
//   merge.cuh          it draws the token, and says where the next bias row is
//
// A leader of several rows scores one while another is exchanged. Every kernel is loaded before the
// first round, since a lazy load can deadlock behind a kernel that spins.
//
// All of a leader's rows pass a position before any goes on to the next, on every rank and at the
// workers, who never wait while they sift. With one order for everyone, no wait can be part of a
// cycle.

#include "kernels/cuda/decide.cuh"
#include "kernels/cuda/launch_plan.hpp"
#include "kernels/cuda/sift.cuh"

namespace lockstep {

struct LeaderScratch {
  ScoreScratch scorers;
  DecideScratch decider;
};

union WorkerScratch {
  SiftScratch sifter;
  ServeScratch service;
};

template <bool kFused, bool kIsWitnessed, class AnyPolicy>
__device__ void lead(const SelectJob& job, const AnyPolicy& policy, LeaderScratch& scratch) {
  ScoreScratch& scorers = scratch.scorers;
  // A warp can set up only one signal at a time.
#pragma unroll 1
  for (int own = warp_id(); row_at(job, own) < job.round.shape.batch; own += kScorerWarps + 1) {
    if (lane_id() == 0) cuda::ptx::mbarrier_init(&scorers.slot_signals[own], 1);
  }
  if (threadIdx.x == kScorers) {
    scorers.live_rows = min(policy.live_rows(job.round), job.round.shape.batch);
    scorers.has_waited_in_vain = false;
    if (kIsWitnessed) cuda::ptx::mbarrier_init(&scorers.propose.witness, +kBlockThreads);
  }
  __syncthreads();
  if (warp_id() < kScorerWarps) {
    RowScorer<kIsWitnessed, AnyPolicy>(job, policy, scorers).run();
  } else {
    RowDecider<kFused, kIsWitnessed, AnyPolicy>(job, policy, scorers, scratch.decider).run();
  }
}

template <class AnyPolicy>
__device__ void work(const SelectJob& job, const AnyPolicy& policy, int worker,
                     WorkerScratch& scratch) {
  if (warp_id() >= kScorerWarps) return;
  Sifter(job, policy, scratch.sifter).run(worker);
  if (job.round.bias.rank == 0) return;
  if (job.copies_in_bulk) {
    serve_bias<BulkCopier>(job, worker, scratch.service);
  } else {
    serve_bias<LaneCopier>(job, worker, scratch.service);
  }
}

/// The same object, at an address that stays in a register. Otherwise the compiler works it out
/// again from the block's number, which is slow to read, before most accesses.
template <class T>
__device__ T& pinned(T& shared) {
  const std::uint32_t address = shared_address(&shared);
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kWholeWarp, address, 0)));
}

template <bool kFused, bool kIsWitnessed, class AnyPolicy>
__device__ void run_job(const SelectJob& job, const AnyPolicy& policy) {
  __shared__ union {
    LeaderScratch leader;
    WorkerScratch worker;
  } scratch;

  const int worker = static_cast<int>(blockIdx.x) - job.leaders;
  auto& own = pinned(scratch);
  if (worker < 0) {
    lead<kFused, kIsWitnessed>(job, policy, own.leader);
  } else {
    work(job, policy, worker, own.worker);
  }
}

template <bool kFused, class AnyPolicy>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerSm)
    select_kernel(const __grid_constant__ SelectJob job, const __grid_constant__ AnyPolicy policy) {
  // compute-sanitizer runs one kernel at a time, and so never a fused one, which needs its peers.
  run_job<kFused, !kFused>(job, policy);
}

/// Finishes a position whose mail a link has carried. Each row has a block of one warp.
template <class AnyPolicy>
__global__ void merge_kernel(const __grid_constant__ Round round, int position,
                             const __grid_constant__ AnyPolicy policy) {
  __shared__ MergeScratch scratch;
  WarpPort port(round.patience);
  Row row = policy.load(round, static_cast<int>(blockIdx.x), position);
  WarpProposal mine{
      unseal(round.mail.with[0].outbox[policy.wire().slot(row.index, row.epoch) + lane_id()])};
  WarpProposal theirs{kNoCandidate};
  policy.receive(port, round, row, position, mine, theirs);
  const auto ticket = static_cast<float>(policy.draw(row.keys, position));
  Merge merge(round, row, ticket, mine.value, theirs.value, scratch, policy);
  merge.advance(row);
  merge.write_outputs(position);
  __syncwarp();
  if (lane_id() == 0) store_row(round, row);
}

/// Returns `use(policy)`, for the sound policy of a fused kernel. The usual sizes of a group
/// have their own, since the branches on the size cost 1 us a round.
auto with_policy_for(int ranks, const auto& use) {
  if (ranks == 2) return use(PolicyFor<1>());
  if (ranks == 4) return use(PolicyFor<3>());
  if (ranks == 8) return use(PolicyFor<7>());
  return use(Policy());
}

template <class AnyPolicy>
KernelSet kernels_with() {
  const auto address = [](auto kernel) { return reinterpret_cast<const void*>(kernel); };
  return {address(select_kernel<true, AnyPolicy>), address(select_kernel<false, AnyPolicy>),
          address(merge_kernel<AnyPolicy>)};
}

}  // namespace lockstep
