#pragma once

#include <span>
#include <string>
#include <vector>

#include "ranks/claims.hpp"
#include "ranks/gpu_census.hpp"
#include "rig/options.hpp"

namespace lockstep {

/// Where the two ranks run.
struct Placement {
  BackendKind backend = BackendKind::host;
  std::vector<Gpu> gpus;  ///< By rank; empty on the host.
  std::string why_host;   ///< Set if the host was not asked for.
};

/// Whether the options and the drafter leave a GPU in question, so that the ranks should look for
/// one.
bool may_use_gpu(const RunOptions& options, const Claims& drafter = {});

/// Places one pair of a job, from the censuses of all its MPI ranks: on GPUs as allot_gpus() gives
/// them, or with all other pairs on the host. Throws MachineError if a GPU is needed and a rank
/// has none, or if two pairs would be on one GPU.
Placement place_pair(const RunOptions& options, std::span<const GpuCensus> by_rank, int pair,
                     const Claims& drafter = {});

}  // namespace lockstep
