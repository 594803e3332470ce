#pragma once

#include <array>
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

/// A GPU for each rank where they can see two, else one for both, else the host. Throws
/// MachineError if a GPU is needed and a rank has none.
Placement place_ranks(const RunOptions& options, const std::array<GpuCensus, 2>& by_rank,
                      const Claims& drafter = {});

/// The same for one pair of a job, from the censuses of all its MPI ranks. All pairs get the same
/// backend. Throws MachineError too if two pairs would be on one GPU.
Placement place_pair(const RunOptions& options, std::span<const GpuCensus> by_rank, int pair,
                     const Claims& drafter = {});

}  // namespace lockstep
